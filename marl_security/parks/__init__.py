"""From a park's files to games, risk maps and routes. It needs the `parks` extra."""

from importlib.util import find_spec

from marl_security.base.errors import InputError

for _library in ("geopandas", "pandas", "pyproj", "rasterio", "shapely", "sklearn"):
    if find_spec(_library) is None:
        raise InputError(
            f"Parks need {_library}, which is missing. In the checkout, run: pip install '.[parks]'"
        )
