"""Videos that were cut off, and whole ones that could be taken for such."""

import io

import av
import numpy as np
import pytest

from crlkit import CrlkitError, load_data

FRAMES = 30
FORMS = {
    "a.mkv": ("matroska", "libx264", {}),
    "a.webm": ("webm", "libvpx", {}),
    "a.avi": ("avi", "mjpeg", {}),
    "a.mp4": ("mp4", "libx264", {"movflags": "faststart"}),
    "fragments.mp4": ("mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
}


class Pipe(io.FileIO):
    """A writer cannot go back to fill in sizes and durations."""

    def seekable(self):
        return False


def write(path, *, streamed=False, sound=False, uneven=False):
    form, codec, options = FORMS[path.name]
    rng = np.random.default_rng(0)
    with Pipe(path, "w") as pipe, av.open(pipe if streamed else path, "w", form, options) as container:
        stream = container.add_stream(codec, 10, options={"g": "5", "threads": "1"})
        stream.codec_context.width, stream.codec_context.height = 32, 24
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        container.metadata["title"] = "cafe"
        if sound:
            audio = container.add_stream({"webm": "libopus", "avi": "mp2"}.get(form, "aac"), 48000)
            silence = av.AudioFrame.from_ndarray(np.zeros((2, 5 * 48000), np.float32), "fltp", "stereo")
            silence.sample_rate, silence.pts = 48000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
        for number in range(FRAMES):
            frame = av.VideoFrame.from_ndarray(rng.integers(256, size=(24, 32, 3), dtype=np.uint8))
            frame.pts = number + uneven * (number // 10) ** 3
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("kind", ["streamed", "sound", "uneven", "padded"])
def test_whole_videos_give_every_frame(name, kind, tmp_path):
    if kind == "padded" or (kind, name) == ("streamed", "a.mp4"):
        with write(tmp_path / name).open("ab") as file:
            file.write(b"A camera's own notes" if kind == "padded" else bytes(100))
    else:
        write(tmp_path / name, **{kind: True})
    assert len(load_data(tmp_path)) == FRAMES


@pytest.mark.parametrize("labels", ["", "video,mass\n{0},1\n", "video,mass\n" + "{0},1\n" * FRAMES])
@pytest.mark.parametrize(("name", "streamed"), [*((name, False) for name in FORMS), ("a.webm", True)])
def test_a_truncated_video_is_refused(name, streamed, labels, tmp_path):
    path = write(tmp_path / name, streamed=streamed)
    with av.open(path) as container:
        cut = [packet.pos for packet in container.demux()][22]  # Between frames, so that none is damaged.
    path.write_bytes(path.read_bytes()[:cut])
    if labels:
        (tmp_path / "labels.csv").write_text(labels.format(name))
    with pytest.raises(CrlkitError, match=f"{name} is truncated"):
        load_data(tmp_path)


def test_a_title_that_is_not_utf8_does_not_matter(tmp_path):
    path = write(tmp_path / "a.avi")
    assert b"cafe" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    assert len(load_data(tmp_path)) == FRAMES


def test_an_unknown_codec_is_named_as_the_cause(tmp_path):
    path = write(tmp_path / "a.avi")
    path.write_bytes(path.read_bytes().replace(b"MJPG", b"QQQQ"))
    with pytest.raises(CrlkitError, match=r"a\.avi has a codec that"):
        load_data(tmp_path)
