layout_sources = files('box.c', 'dtype.c', 'piece.c', 'selection.c', 'shard_index.c')
