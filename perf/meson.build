executable(
  'small_requests',
  files('native/harness.c', 'native/latency.c', 'native/main.c', 'native/scaling.c'),
  dependencies: [tarena_dep, shm_dep],
)
