kernels_sources = files('copy.c', 'elements.c', 'portable.c', 'rows.c', 'tiles.c', 'variants.c')

# These name their instruction sets in function attributes, so they need no flags of their own.
if host_machine.cpu_family() == 'x86_64'
  kernels_sources += files('avx2.c', 'avx512.c')
endif
