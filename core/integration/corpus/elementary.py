def draw_chunk(seed):
    raise NotImplementedError
