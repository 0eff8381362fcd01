"""Features and the model file format, shared by classification and segmentation."""
