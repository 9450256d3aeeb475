"""Small versions of benchmarks/temporal_identifiability.py, with room for another processor's rounding."""

import crlkit

SMALL = {"steps": 800, "width": 64, "learning_rate": 5e-3, "optimizer": "adam"}
SEQUENTIAL = SMALL | {"batch_size": 16, "transitions": 10, "refit_steps": 400}


def mcc(method, settings, **scene):
    data = crlkit.generate("synthetic", design="sequences", **scene)
    run = crlkit.train(method, data, report=False, threads=1, **settings)
    return crlkit.evaluate(run, data, metrics="mcc", context=False)["mcc"]


def test_tdrl_recovers_a_lagged_process():
    assert mcc("tdrl", SEQUENTIAL) > 0.9


def test_idol_beats_tdrl_when_effects_are_instantaneous():
    scene = {"graph": "random", "density": 0.8, "mechanisms": "linear", "dependence": 0.4}
    assert mcc("idol", SEQUENTIAL, **scene) > max(0.88, mcc("tdrl", SEQUENTIAL, **scene) + 0.03)


def test_caring_beats_tdrl_when_a_frame_does_not_determine_the_state():
    scene = {"persistence": 0.7, "frames": 64}
    assert mcc("caring", SEQUENTIAL, **scene) > max(0.84, mcc("tdrl", SEQUENTIAL, **scene) + 0.05)


def test_ivae_recovers_sources_that_change_with_time():
    assert (
        mcc("ivae", SMALL | {"auxiliary": "time", "refit_steps": 400}, lag=0, segments=16, strength=1) > 0.9
    )


def test_tcl_recovers_sources_whose_means_change():
    scene = {"lag": 0, "frames": 256, "segments": 256, "segment_change": "shift", "strength": 1}
    assert mcc("tcl", SMALL | {"steps": 2000}, samples=60_000, **scene) > 0.8
