import pytest

from pyjags_lite import ModelError
from pyjags_lite.course import perth, perth_weather

TABLE = "rownames,day_of_year,raintomorrow,humidity9am\n" + "".join(
    f"{k + 1},{k % 365 + 1},{'No' if k % 4 else 'Yes'},{20 + k % 80}\n" for k in range(300)
)


def read(tmp_path, text):
    (file := tmp_path / "weather.csv").write_text(text)
    return perth_weather(file)


@pytest.mark.parametrize(
    "text",
    [
        "raintomorrow,humidity9am\nYes,80\nNo,55\n",
        "Perth weather\n\nHumidity9am;RainTomorrow\n80,0; yes\n\n55;NO\n",
        "rain_tomorrow\thumidity 9am\tnote\nTRUE\t80\twet\nFALSE\t55\t\n",
        "raintomorrow,humidity9am\n1,80\n0,55\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    weather = read(tmp_path, text)
    assert weather.days.to_dict("list") == {"humidity9am": [80, 55], "raintomorrow": [1, 0]}
    assert "The slides use 280" in weather.source


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rain,humidity9am\nYes,80\n", "no column raintomorrow"),
        ("raintomorrow,humidity9am\nYes,80\nMaybe,3\n", "'Maybe' in data row 2"),
        ("raintomorrow,humidity9am\n1,80\n2,3\n", "2.0 in data row 2"),
        ("raintomorrow,humidity9am\nYes,80\nNA,3\n", "raintomorrow is missing in data row 2"),
        ("raintomorrow,humidity9am\nYes,80\nNo,\n", "humidity9am is missing in data row 2"),
        ("raintomorrow,humidity9am\nYes,180\n", "from 0 to 100"),
        ("raintomorrow,humidity9am\nYes,0.8\n", "as a percentage"),
        ("raintomorrow,humidity9am\nYes,80\nNo,damp\n", "damp"),
        ("raintomorrow,RainTomorrow,humidity9am\nYes,No,80\n", "has both"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(ModelError, match=message):
        read(tmp_path, text)


def test_the_download_happens_once(site):
    site.status, site.body = 200, TABLE
    for _ in range(2):
        weather = perth_weather()
        assert (weather.simulated, weather.days.shape, weather.days.raintomorrow.sum()) == (False, (280, 3), 70)
    assert site.requests == 1


@pytest.mark.parametrize(
    ("status", "body"),
    [(404, ""), (None, ""), (200, "<html>Please sign in</html>"), (200, TABLE[: TABLE.index("\n101,")])],
    ids=["missing", "silent", "another page", "cut short"],
)
def test_a_failed_download_is_simulated_and_not_cached(site, monkeypatch, status, body):
    monkeypatch.setattr(perth, "TIMEOUT", 5 if status else 0.2)
    site.status, site.body = status, body
    weather = perth_weather()
    assert weather.simulated and "because the download" in weather.source
    assert not list(site.cache.iterdir())


def test_offline_asks_nobody(site):
    weather = perth_weather(offline=True)
    assert (weather.simulated, len(weather.days), site.requests) == (True, 280, 0)
