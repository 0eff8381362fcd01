"""Find nearest training images under many splits, from one ordering of the neighbours."""

from textonlib._kernels.jit import compile_kernel
from textonlib._utils.arrays import Array


@compile_kernel
def find_first_in_mask(order: Array, masks: Array, nearest: Array) -> None:
    """Set ``nearest[split, image]`` to the first of ``order[image]`` in ``masks[split]``."""
    for split in range(len(masks)):
        for image in range(len(order)):
            for neighbour in order[image]:
                if masks[split, neighbour]:
                    nearest[split, image] = neighbour
                    break
