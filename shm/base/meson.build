base_sources = files('clock.c', 'error.c', 'size.c')
