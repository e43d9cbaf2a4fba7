layout_sources = files('dtype.c')
