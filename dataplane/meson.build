# Of these two, only the headers are used.
cc.has_header('xxhash.h', required: true)
cc.has_header('bsd/sys/tree.h', required: true)

dataplane_deps = [shm_dep, dependency('numa'), dependency('jansson'), dependency('liburing'), dependency('libisal')]

dataplane_lib = static_library(
  'dataplane',
  files(
    'arena/allocator.c',
    'arena/arena.c',
    'arena/backing.c',
    'arena/folder.c',
    'arena/numa.c',
    'catalog/catalog.c',
    'catalog/version.c',
    'main/config.c',
    'main/shutdown.c',
    'ops/alias.c',
    'ops/attach.c',
    'ops/bucket.c',
    'ops/buffer.c',
    'ops/draft.c',
    'ops/get.c',
    'ops/get_whole.c',
    'ops/handles.c',
    'ops/list.c',
    'ops/loans.c',
    'ops/manage.c',
    'ops/meeting.c',
    'ops/op.c',
    'ops/pick.c',
    'ops/place.c',
    'ops/publish.c',
    'ops/put.c',
    'ops/put_blob.c',
    'ops/read.c',
    'ops/room.c',
    'ops/server.c',
    'ops/session.c',
    'ops/stats.c',
    'ops/view.c',
    'ops/writer.c',
    'poller/copier.c',
    'poller/lane.c',
    'poller/life.c',
    'poller/listener.c',
    'poller/log.c',
    'poller/poller.c',
    'poller/shared_memory.c',
    'spill/disk.c',
    'spill/disk_memory.c',
    'spill/disk_ring.c',
    'spill/disk_steps.c',
    'spill/disk_threads.c',
  ),
  dependencies: dataplane_deps,
)
dataplane_dep = declare_dependency(link_with: dataplane_lib, dependencies: dataplane_deps)

tarenad_exe = executable(
  'tarenad',
  'main/main.c',
  dependencies: dataplane_dep,
  install: true,
  install_tag: 'runtime',
)
