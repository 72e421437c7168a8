"""What pyproject.toml cannot say: that an editable install, too, must place the JupyterLab extension."""

from setuptools import Distribution, setup


class WithExtension(Distribution):
    def has_data(self) -> bool:
        return True


setup(distclass=WithExtension)
