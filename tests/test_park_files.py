"""`park import`: readers, effort and closed ground."""

import json
import zipfile
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer

from marl_security import InputError
from marl_security.base.csv_text import csv_text
from marl_security.jobs.park_import import park_import
from marl_security.parks import park as kinds
from marl_security.parks import terrain
from marl_security.parks.gpx import read_gpx
from marl_security.parks.grid import Grid
from marl_security.parks.importing import Importer
from marl_security.parks.rasters import geotiff
from marl_security.parks.records import cut_at_cells
from marl_security.parks.settings import load_settings
from marl_security.parks.sheets import read_sheet
from marl_security.parks.times import local_seconds

REAL = Path(__file__).parents[2] / "shared/data/parks"
UTM, X, Y = "EPSG:32637", 500_000, 100_000  # 39 degrees east, so the park's clock is UTC+3
SQUARE = shapely.box(X, Y, X + 4000, Y + 4000)
TO_DEGREES = Transformer.from_crs(UTM, 4326, always_xy=True).transform
SMART = "Patrol ID,Waypoint Date,Waypoint Time,X,Y,Observation Category 0,Observation Category 1"


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    crs = {"type": "name", "properties": {"name": UTM}}
    write("park.geojson", json.dumps(shapely.geometry.mapping(SQUARE) | {"crs": crs}))


def write(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def imported(source="park.geojson", **settings):
    importer = Importer(load_settings(source, {"cell": 500} | settings))
    write(kinds.PARK_FILE, importer.park().to_bytes())
    return kinds.Park.load(Path()), [row[2:] for row in importer.dropped.rows()]


def raster(name, values):
    grid = Grid(UTM, X, Y + 4000, 4000 / len(values), *values.shape)
    return write(name, geotiff(grid, values))


def frame(*shapes, **columns):
    return geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=UTM)


@pytest.mark.parametrize("name", ["a.geojson", "a.shp", "a.gpkg", "a.zip"])
def test_zones_are_chosen_or_merged_in_every_format(name):
    bow_tie = shapely.Polygon(
        [(X + 4000, Y), (X + 6000, Y + 2000), (X + 6000, Y), (X + 4000, Y + 2000)]
    )
    zones = frame(SQUARE, bow_tie, NOM=["Core", "Hunting zone"]).to_crs(4326)
    zones.to_file(name.replace("zip", "shp"))
    if name == "a.zip":
        with zipfile.ZipFile(name, "w") as archive:
            for ending in ("shp", "shx", "dbf", "prj"):
                archive.write(f"a.{ending}", f"folder/a.{ending}")
    assert imported(name)[0].boundary.area == pytest.approx(18e6, rel=0.005)
    assert imported(name, zones="core")[0].boundary.area == pytest.approx(16e6, rel=1e-4)
    with pytest.raises(InputError, match="Core"):
        imported(name, zones="cor")


def test_a_projection_is_asked_for_and_never_guessed():
    frame(SQUARE).to_file("bare.shp")
    Path("bare.prj").unlink()
    shape = shapely.geometry.mapping(SQUARE)
    private = {"crs": {"type": "name", "properties": {"name": "EPSG:100001"}}}
    for name in (
        "bare.shp",
        write("m.json", json.dumps(shape)),
        write("p.json", json.dumps(shape | private)),
    ):
        with pytest.raises(InputError, match="names no projection"):
            imported(name)
        assert imported(name, crs=32637)[0].boundary.equals(SQUARE)
    with pytest.raises(InputError, match="names no projection"):
        imported(sightings=write("s.csv", "x,y\n39.01,0.92\n"))


def test_cells_are_true_metres_even_if_the_file_is_not():
    frame(shapely.box(X, 6_600_000, X + 4000, 6_604_000)).to_crs(3857).to_file("web.gpkg")
    assert imported("web.gpkg")[0].boundary.area == pytest.approx(16e6, rel=1e-3)


@pytest.mark.parametrize("name", ["x.tif", "x.shp", "x.gpkg"])
def test_a_file_that_only_points_at_another_is_refused(name):
    target = Path(raster("real.tif", np.ones((8, 8)))).absolute()
    source = f"<SimpleSource><SourceFilename>{target}</SourceFilename></SimpleSource>"
    band = f'<VRTRasterBand band="1">{source}</VRTRasterBand>'
    write(name, f'<VRTDataset rasterXSize="8" rasterYSize="8">{band}</VRTDataset>')
    with pytest.raises(InputError, match=r"not a (whole raster|\.\w+ file)"):
        imported(name)


def test_water_cliffs_and_what_lies_behind_them_are_closed():
    heights = np.zeros((160, 160))
    heights[:, 120:] = np.minimum(np.arange(40), 20) * 25  # 45 degrees, across column 6
    heights[5, 5] = -32768  # nodata that the file does not declare
    lake = np.zeros((8, 8))
    lake[2, 1] = 80
    lake[5, 5] = 10
    with pytest.raises(InputError, match="no mask"):
        imported(water=raster("lake.tif", lake))
    park, _ = imported(
        elevation=raster("dem.tif", heights), water={"file": "lake.tif", "values": 80}
    )
    expected = np.tile([0] * 6 + [kinds.STEEP, kinds.OUT_OF_REACH], (8, 1))
    expected[2, 1] = kinds.WATER
    assert np.array_equal(park.ground, expected)
    assert park.elevation.min() == 0


def test_streams_and_ridges_lie_in_valleys_and_on_crests():
    rows, columns = np.indices((60, 61))
    streets = terrain.streams_and_ridges(rows + 40 * np.cos(columns * np.pi / 20), 40)
    assert (streets[10:50, 20] == terrain.STREAM).all()
    assert (streets[10:50, 40] == terrain.RIDGE).all()
    assert (streets[10:50, 24:37] == terrain.OFF_STREET).all()


@given(st.lists(st.floats(1, 3999), min_size=4, max_size=4))
def test_a_step_is_shared_among_cells_as_shapely_cuts_it(ends):
    grid, ends = Grid(UTM, 0, 4000, 1000, 4, 4), np.array(ends) + np.array([0.11, 0.13, 0.17, 0.19])
    _, cells, metres = cut_at_cells(grid, ends[None])
    x, y = grid.centres(np.arange(16)).T
    squares = shapely.box(x - 500, y - 500, x + 500, y + 500)
    expected = shapely.length(shapely.intersection(squares, shapely.LineString(ends.reshape(2, 2))))
    assert np.bincount(cells, metres, 16) == pytest.approx(expected, abs=1e-6)


def test_smart_records_give_effort_findings_and_reasons_and_no_names():
    rows = [
        ("08:00", 100, 250, "Wildlife,Elephant"),
        ("09:00", 1100, 250, "Human Activity,Snare"),
        ("09:30", -X, -Y, "Human Activity,Snare"),
        ("10:00", 1400, 250, ","),
        ("10:01", 2400, 250, "Human Activity,snare"),
        ("11:00", 9000, 250, "Human Activity,Snare"),
        ("12:00", 2400, 750, ","),
    ]
    lines = [f'7,"Jan 5, 2019",{t},{X + x},{Y + y},{k},Zebedee,0712345678' for t, x, y, k in rows]
    lines += ['7,"Jan 5, 2019",13:00,,,,,Zebedee,', f"7,soon,13:00,{X},{Y},,,Zebedee,"]
    write("=smart.csv", "\n".join([f"{SMART},Leader,Phone", *lines]))
    settings = {"observations": "=smart.csv", "illegal": "Snare", "crs": UTM, "cell": 500}
    report = park_import("park.geojson", settings, out="out")
    table = pd.read_csv("out/records.csv")
    assert table[["row", "column", "effort_km", "findings"]].to_numpy().tolist() == [
        [7, 0, 0.4, 0], [7, 1, 0.5, 0], [7, 2, 0.4, 1], [7, 4, 0, 1],
    ]  # fmt: skip
    assert pd.read_csv("out/dropped.csv")[["line", "reason"]].to_numpy().tolist() == [
        [4, "at (0, 0)"],
        [6, "track split before it: over 10 km/h"],
        [7, "outside the park"],
        [9, "no coordinates"],
        [10, "no readable date and time"],
    ]
    assert "\n'=smart.csv" in Path("out/dropped.csv").read_text()
    written = b"".join(path.read_bytes() for path in Path("out").iterdir()) + str(report).encode()
    assert b"Zebedee" not in written
    assert b"0712345678" not in written
    with pytest.raises(InputError, match="not overwritten"):
        park_import("park.geojson", settings, out="out")
    with pytest.raises(InputError, match="elephant, human activity, snare"):
        imported(observations="=smart.csv", crs=UTM)


def test_earthranger_offsets_and_gpx_meet_on_the_parks_clock_and_count_once():
    (a, b), (c, d) = TO_DEGREES(X + 100, Y + 100), TO_DEGREES(X + 400, Y + 100)
    write("events.csv", "Report_Type,Report_Id,Reported_At_(GMT-1:0),Latitude,Longitude\n"
          f"snare_rep,1,2019-03-31 19:59,{b},{a}\n"
          f"snare_rep,2,2019-03-31 20:01,{b},{a}\n")  # fmt: skip
    points = "".join(
        f'<trkpt lat="{lat}" lon="{lon}"><time>2019-03-31T22:{m}0:00Z</time></trkpt>'
        for m, (lon, lat) in enumerate([(a, b), (c, d)])
    )
    write("t.gpx", f"<gpx><trk><trkseg>{points}</trkseg></trk></gpx>")
    write("t.csv", f"lon;lat;fixtime\n{a};{b};2019-04-01T01:00+03:00\n{c};{d};2019-03-31 22:10Z\n")
    park, dropped = imported(
        observations="events.csv", tracks=["t.gpx", "t.csv"], illegal="snare rep"
    )
    assert park.periods == ["2019-01", "2019-04"]
    assert park.findings.sum(axis=1).tolist() == [1, 1]
    assert park.effort.sum(axis=1) == pytest.approx([0, 0.3])
    assert dropped == [(3, "already in an earlier file")]


@pytest.mark.parametrize(
    ("date", "clock", "order"),
    [
        ('"Jan 5, 2019"', "2:30:00 PM", None),
        ("05-Jan-19", "14:30", None),
        ("5 January 2019", "11:30:00Z", None),
        ("2019/1/5 00:00", "1899-12-30 14:30:00", None),
        ("01/05/2019", "14:30", "month-first"),
        ("5.1.19", "14:30", "day-first"),
    ],
)
def test_dates_as_they_are_spelt(date, clock, order):
    sheet = read_sheet(Path(write("a.csv", f"X,Y,waypoint.date,WAYPOINT_TIME\n1,2,{date},{clock}")))
    assert local_seconds(sheet, order, 3) == pd.Timestamp("2019-01-05 14:30").timestamp()


def test_a_date_of_unknown_order_is_asked_about_unless_the_file_shows_it():
    text = "x,y,date\n1,2,01/05/2019\n"
    with pytest.raises(InputError, match=r"line 2.*dates=day-first"):
        local_seconds(read_sheet(Path(write("a.csv", text))), None, 0)
    sheet = read_sheet(Path(write("a.csv", text + "1,2,13/05/2019\n")))
    assert local_seconds(sheet, None, 0)[0] == pd.Timestamp("2019-05-01").timestamp()


def test_a_spreadsheets_way_of_saving_gives_the_same_points():
    text = "\ufeffNests\r\n\r\n;Easting (m);NORTHING\r\n;500.100,5;100 200,25\r\n;;\r\n;n/a;n/a\r\n"
    text = text.replace("0,25", "\uff10\uff0c25")
    sheet = read_sheet(Path(write("a.csv", text)))
    assert sheet.lines.tolist() == [4, 6]
    assert np.array_equal(sheet.coordinates().T, [[500100.5, 100200.25], [np.nan] * 2], True)


@given(st.text(',;"\n -./:0129eJan<>', max_size=60))
def test_any_text_is_read_or_clearly_refused(text):
    try:
        sheet = read_sheet(Path(write("a.csv", f"x,y,date\n{text}")))
        assert sheet.coordinates().shape == (2, len(sheet.lines))
        assert len(local_seconds(sheet, None, 0)) == len(sheet.lines)
    except InputError as error:
        assert "a.csv" in str(error)  # noqa: PT017


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<a>" * 99, "nested"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a/>', "entities"),
        ("<gpx>", "whole"),
    ],
)
def test_bad_gpx(text, cause):
    with pytest.raises(InputError, match=cause):
        read_gpx(Path(write("a.gpx", text)), "trkpt")


def test_formulas_stay_text():
    assert csv_text([], [("=1+1", -2)]) == "'=1+1,-2\n"


@pytest.mark.skipif(not REAL.is_dir(), reason="the real files are not here")
def test_the_real_files_import():
    pendjari, _ = imported(REAL / "pendjari/pendjari.geojson", cell=2000)
    assert pendjari.boundary.area / 1e6 == pytest.approx(4800, rel=0.02)
    dem = REAL / "neiba/nasadem_sierra_de_neiba.tif"
    neiba, _ = imported(dem, elevation=dem, rasters=list(REAL.glob("neiba/h*")), cell=1000)
    with rasterio.open(dem) as file:
        assert neiba.elevation.max() == pytest.approx(file.read(masked=True).max(), abs=15)
    patrols, dropped = imported(
        None,
        boundary=[37.8, -3.05, 39.7, -1.95],
        cell=4000,
        tracks=[*REAL.glob("patrols/*tracks.csv"), *REAL.glob("patrols/*.gpx")],
        observations=REAL / "patrols/earthranger_demo_events.csv",
        illegal="Poachers Camp",
    )
    events = pd.read_csv(REAL / "patrols/earthranger_demo_events.csv").dropna()
    assert patrols.findings.sum() == (events.event_type == "poacher_camp_rep").sum()
    assert [reason for _, reason in dropped].count("no coordinates") == 13
