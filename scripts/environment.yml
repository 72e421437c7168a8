# micromamba create -f scripts/environment.yml, from the root of the repository
name: mfnb-examples
channels:
  - conda-forge
dependencies:
  - python=3.11
  - gpaw=25.7
  - gpaw-data
  - dftd3-python
  - pip
  - pip:
      - pyscf
      - pyxtal==1.1.5
      - tblite==0.8.0
