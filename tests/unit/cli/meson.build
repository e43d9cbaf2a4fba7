foreach name : ['header', 'output', 'parse', 'slice']
  test(
    'cli/' + name,
    executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [cli_dep, cmocka_dep]),
    suite: 'unit',
  )
endforeach
