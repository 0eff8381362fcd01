"""`TextureMapper`: a linear pixel classifier over local histograms of texture codes.

Training, in order:

1. `annotations` and `label_values` convert label images to class numbers.
2. `code_parameters` and `pixel_codes` give each pixel a code in each of several code maps.
3. `scribbles` extends sparse labels by region growing.
4. `training_set` samples labelled windows and computes their code histograms.
5. `linear_model` selects feature groups and fits ridge regression to the histograms.
6. `novelty` stores examples for nearest-neighbour novelty detection.

To predict, `mapper` sums the weights of the codes in each cell of `cell_grid`, denoises these
scores and interpolates them, one tile at a time. `visualisation` and `map_files` write the result.

A *class index* counts from 0. A *class number* counts from 1, and 0 means no class.
"""
