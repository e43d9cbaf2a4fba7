foreach name : ['copier']
  test(
    'poller/' + name,
    executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [dataplane_dep, testing_dep]),
    suite: ['unit', 'threads'],
    timeout: 300,
  )
endforeach
