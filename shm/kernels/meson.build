kernels_sources = files('copy.c')
