"""Image classification by stacked kernel ridge regression over feature blocks.

feature_blocks computes the features. kernel_ridge fits one regression per block, stacking weights
their held-out scores, and novelty detects images of unknown classes; stacked_ridge joins the three.
classifier is the public estimator, which adds image loading and crops.
"""
