"""The rigid molecules: their geometry and atomic charges, kept in the .xyz files of this folder."""
