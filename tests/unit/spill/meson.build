test(
  'spill/disk',
  executable(
    'test_disk',
    'test_disk.c',
    'disk_support.c',
    dependencies: [dataplane_dep, testing_dep],
  ),
  suite: ['unit', 'threads'],
  timeout: 300,
)

test(
  'spill/disk_paths',
  executable(
    'test_disk_paths',
    'test_disk_paths.c',
    'disk_support.c',
    dependencies: [dataplane_dep, testing_dep],
    link_args: '-Wl,--wrap=io_uring_submit,--wrap=io_uring_register_buffers,--wrap=preadv64,--wrap=pwritev64,--wrap=log_line',
  ),
  suite: ['unit', 'threads'],
  timeout: 300,
)

test(
  'spill/space',
  executable('test_space', 'test_space.c', dependencies: [dataplane_dep, testing_dep]),
  suite: 'unit',
  timeout: 300,
)
