import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from footage import encode, numbered_frames, numbers_in, wipe
from unite_sdk.data import cache as cache_module
from unite_sdk.data.cache import FrameCache
from unite_sdk.data.entries import cache_entries
from unite_sdk.video.identity import Video


@pytest.fixture(autouse=True)
def decodes(tmp_path, monkeypatch):
    """The videos decoded so far, with an empty cache."""
    monkeypatch.setenv("UNITE_CACHE", str(tmp_path / "cache"))
    seen, real = [], cache_module.isolated
    monkeypatch.setattr(cache_module, "isolated", lambda f, video, *rest: seen.append(video) or real(f, video, *rest))
    return seen


@pytest.fixture
def videos(tmp_path):
    return [Video(encode(tmp_path / f"{name}.mp4", numbered_frames(22))) for name in "abc"]


def test_a_video_is_decoded_once_across_reads_and_runs(videos, decodes):
    for _ in range(2):
        cache = FrameCache(8, 48, 1)
        assert numbers_in(cache.read(cache.add(videos[0]), np.array([0, 1, 7]))) == [0, 3, 21]
    assert decodes == videos[:1]


def test_a_changed_file_is_noticed_even_with_its_old_time(videos):
    cache, path = FrameCache(8, 48, 1), videos[0].path
    before = path.stat()
    cache.add(videos[0])
    encode(path, numbered_frames(22)[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert numbers_in(cache.read(cache.add(videos[0]), np.array([0]))) == [21]


@pytest.mark.parametrize(
    "damage", [lambda content: content[:-100], lambda content: b"", lambda content: content[:-9] + bytes(9)]
)
def test_a_damaged_entry_is_rebuilt(videos, damage):
    entry = FrameCache(8, 48, 1).add(videos[0]).entry
    intact = entry.read_bytes()
    entry.write_bytes(damage(intact))
    FrameCache(8, 48, 1).add(videos[0])
    assert entry.read_bytes() == intact


def test_over_the_budget_the_same_pixels_are_decoded_on_demand(videos):
    cache = FrameCache(8, 48, 200e-6)  # an entry is 92 kB
    cached = [cache.add(video) for video in videos]
    assert [video.entry.exists() for video in cached] == [True, True, False]
    assert (cache.read(cached[2], np.array([5, 2])) == cache.read(cached[0], np.array([5, 2]))).all()


def test_a_newer_decoder_reuses_no_entry(videos, decodes, monkeypatch):
    FrameCache(8, 48, 1).add(videos[0])
    monkeypatch.setattr(cache_module, "REVISION", cache_module.REVISION + 1)
    FrameCache(8, 48, 1).add(videos[0])
    assert decodes == videos[:1] * 2


def test_a_damaged_video_is_named_in_every_run_and_gives_the_same_pixels_on_demand(tmp_path, capsys):
    video = Video(wipe(encode(tmp_path / "a.mp4", numbered_frames(48), bf="0"), range(12, 24)))
    reads = []
    for budget in (0, 1, 1):
        cache = FrameCache(8, 48, budget)
        readable, _ = cache.add_all([video])
        assert f"Partly read: {video}: it is damaged" in capsys.readouterr().err
        reads.append(cache.read(readable[video], np.array([3])))
    assert (reads == reads[0]).all()


def test_other_runs_entries_make_room_but_this_runs_do_not(videos):
    first, second = (FrameCache(8, 48, 200e-6).add(video) for video in videos[:2])
    cache = FrameCache(8, 48, 200e-6)
    cache.protect([videos[0], videos[2]])
    third = cache.add(videos[2])
    assert set(cache_entries()) == {first.entry, third.entry}
    assert not second.entry.exists()


def test_two_runs_can_fill_the_cache_at_once(videos):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(
            lambda cache: [cache.add(video) for video in videos], [FrameCache(8, 48, 1) for _ in "ab"]
        )
    assert first == second
    assert set(cache_entries()) == {video.entry for video in first}


def test_the_cache_command_clears_only_its_own_files(videos, unite):
    entry = FrameCache(8, 48, 1).add(videos[0]).entry
    (entry.parent / "mine.frames").touch()
    assert "1 videos" in unite("cache")[1]
    assert unite("cache", "--clear")[0] == 0
    assert [path.name for path in entry.parent.iterdir()] == ["mine.frames"]
