"""The guided tutorials, installed as mfnb.notebooks so that `mfnb lab` can copy them."""
