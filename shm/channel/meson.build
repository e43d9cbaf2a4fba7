channel_sources = files('control.c', 'port.c')
