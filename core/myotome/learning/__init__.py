"""The U-Net, its recipes, training and prediction. The only package that imports torch."""
