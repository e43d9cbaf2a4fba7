base_sources = files(
  'bytes.c',
  'clock.c',
  'error.c',
  'name.c',
  'number.c',
  'pool.c',
  'size.c',
  'suggest.c',
  'table.c',
)
