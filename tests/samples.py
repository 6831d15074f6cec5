"""A small, sound file of each kind that users bring."""

import io
import json

import numpy as np
import shapely
import yaml
from PIL import Image
from test_solver_files import EFG, NFG

from marl_security.parks.grid import Grid
from marl_security.parks.rasters import geotiff

UTM, X, Y = "EPSG:32637", 500_000, 100_000
PAYOFFS = "defender_covered,defender_uncovered,attacker_covered,attacker_uncovered"


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def tables():
    return {
        "map.csv": "0.1,0.4,0.9\n0.0,0.7,1.0\n",
        "map.npy": saved(lambda file: np.save(file, np.full((3, 3), 0.5))),
        "map.tif": geotiff(Grid(UTM, X, Y, 100, 3, 3), np.full((3, 3), 0.5)),
        "trees.csv": "x,y\n1,2\n4,3.5\n2,7\n",
        "trees.png": saved(lambda file: Image.new("L", (9, 9), 200).save(file, "PNG")),
        "formula.cnf": "p cnf 3 3\n1 2 3 0\n-1 2 0\n-2 3 0\n",
        "matrix.csv": ",a,b\na,2,-1\nb,-1,1.5\n",
        "pairs.csv": ',a,b\na,"(2,1)","(0,0)"\nb,"(0,0)","(1,2)"\n',
        "game.nfg": NFG,
        "game.efg": EFG,
        "targets.csv": f"target,{PAYOFFS}\ngate,5,-5,-3,4\nriver,2,-1,-1,1\nhill,1,-2,-1,3\n",
        "attacks.csv": "target,coverage,attacks\ngate,0.5,7\nriver,0.2,4\nhill,0.3,9\n",
        "poacher.json": '{"model": "qr", "parameters": {"rationality": {"mean": 0.7}}}',
        "plays.csv": "row,column,count\na,a,4\na,b,7\nb,a,2\nb,b,5\n",
        "unknowns.csv": ",a,b\na,0,-tigers\nb,1 - 0.5*rhinos,0\n",
        "systems.csv": "system,value,configuration,cost,count\np,10,l,0,1\np,10,r,3,1\nk,1,r,0,2\n",
        "drivers.csv": "place,time,count\na,0,1\nb,1,2\n",
        "riders.csv": "origin,destination,time,value\na,b,0,30\nb,a,1,20\n",
        "roads.csv": "origin,destination,distance,cost\na,b,2,3\n",
        "findings.csv": "type,inspected,found,accesses\ncelebrity,10,4,30\nordinary,20,0,70\n",
        "cameras.csv": "sensor,x,y\na,0,0\nb,100,50\nc,30,220\n",
    }


def park_files():
    random, grid = np.random.default_rng(0), Grid(UTM, X, Y + 4000, 500, 8, 8)
    places = (random.uniform(100, 3900, (96, 2)) + np.array([X, Y])).round()
    lines = [
        f"P{n // 8},2020-{n // 8 + 1:02}-15 {8 + n % 8}:00,{x},{y},{'Bird' if n % 4 else 'Snare'}"
        for n, (x, y) in enumerate(places)
    ]
    points = [
        f'<trkpt lat="0.91{n}" lon="39.01{n}"><time>2020-03-01T0{n}:00:00Z</time></trkpt>'
        for n in range(4)
    ]
    crs = {"type": "name", "properties": {"name": UTM}}
    corner = f"xllcorner {X}\nyllcorner {Y}\ncellsize 2000\nNODATA_value -9999"
    settings = {"boundary": "park.geojson", "crs": UTM, "cell": 500, "steps": 4, "hours": 8}
    settings |= {"elevation": "dem.tif", "rasters": ["cover.asc"], "posts": "posts.csv"}
    settings |= {"observations": "seen.csv", "illegal": ["Snare"], "tracks": "walk.gpx"}
    shape = shapely.geometry.mapping(shapely.box(X, Y, X + 4000, Y + 4000))
    return {
        "park.yaml": yaml.safe_dump(settings),
        "park.geojson": json.dumps(shape | {"crs": crs}),
        "dem.tif": geotiff(grid, random.uniform(900, 950, grid.shape)),
        "cover.asc": f"ncols 2\nnrows 2\n{corner}\n1 2\n3 4\n",
        "posts.csv": f"x,y\n{X + 1200},{Y + 2200}\n",
        "seen.csv": "\n".join(["Patrol ID,Date,X,Y,Observation Category 0", *lines]),
        "walk.gpx": f"<gpx><trk><trkseg>{''.join(points)}</trkseg></trk></gpx>",
        "risk.tif": geotiff(grid, random.random(grid.shape)),
    }


def write_all(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
