"""Packages that use ONNX Runtime give their usual results with only the session class swapped."""

import shutil
import subprocess
import wave

import numpy as np
import onnxruntime
import pytest
import silero_vad
import torch
from PIL import Image, ImageDraw, ImageFont
from rapidocr import RapidOCR
from rapidocr.inference_engine.onnxruntime import main as rapidocr_engine

import pteron
from harness import assert_match, unavailable

LINES = ["The quick brown fox", "jumps over 13 lazy dogs", "Invoice total: 482.50"]


def test_rapidocr_reads_the_same(monkeypatch):
    page = Image.new("RGB", (640, 240), "white")
    for row, line in enumerate(LINES):
        ImageDraw.Draw(page).text((20, 20 + 70 * row), line, "black", ImageFont.load_default(36))
    theirs = RapidOCR()(page)
    monkeypatch.setattr(rapidocr_engine, "InferenceSession", pteron.InferenceSession)
    engine = RapidOCR()
    ours = engine(page)
    for part in [engine.text_det, engine.text_cls, engine.text_rec]:
        assert isinstance(part.session.session, pteron.InferenceSession)
    assert list(ours.txts) == list(theirs.txts) == LINES
    np.testing.assert_array_equal(ours.boxes, theirs.boxes)
    assert_match([np.array(ours.scores)], [np.array(theirs.scores)])


def spoken(text, rate, folder):
    if not shutil.which("espeak-ng"):
        unavailable("espeak-ng is not installed")
    subprocess.run(["espeak-ng", "-w", folder / "speech.wav", text], check=True)
    with wave.open(str(folder / "speech.wav")) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
        places = np.arange(0, len(samples), file.getframerate() / rate)
    return np.interp(places, np.arange(len(samples)), samples)


@pytest.mark.parametrize("rate", [16000, 8000])
def test_silero_hears_the_same(rate, monkeypatch, tmp_path):
    parts = [part for line in LINES for part in [np.zeros(rate), spoken(line, rate, tmp_path)]]
    audio = torch.from_numpy(np.concatenate(parts)).float()

    def listen():
        model = silero_vad.load_silero_vad(onnx=True)
        stretches = silero_vad.get_speech_timestamps(audio, model, sampling_rate=rate)
        return model.session, stretches, model.audio_forward(audio, rate).numpy()

    _, expected, their_chances = listen()
    monkeypatch.setattr(onnxruntime, "InferenceSession", pteron.InferenceSession)
    session, stretches, chances = listen()
    assert isinstance(session, pteron.InferenceSession)
    assert len(stretches) >= len(LINES)
    assert stretches == expected
    assert_match([chances], [their_chances])
