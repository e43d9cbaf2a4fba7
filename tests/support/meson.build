testing_dep = declare_dependency(
  link_with: static_library(
    'testing',
    'geometry.c',
    include_directories: includes,
    dependencies: cmocka_dep,
  ),
  include_directories: includes,
  dependencies: [cmocka_dep, threads],
)
