import pytest
from scipy import ndimage

from rawdenoise_gui.learn.pairs.capture_set import check_captures
from rawdenoise_gui.learn.pairs.captures import Capture, Role
from rawdenoise_gui.progress import Progress
from tests.builders import make_dng, make_scene


@pytest.mark.parametrize(("blur", "expected"), [(0, False), (25, True)])
def test_check_captures_warns_of_blurred_burst(tmp_path, blur, expected):
    scene = ndimage.gaussian_filter(make_scene(288, 384), (blur, blur, 0)) / 4
    paths = [make_dng(tmp_path / f"{seed}.dng", scene=scene, seed=seed, gain=8) for seed in range(4)]
    findings = check_captures([Capture(path, role=Role.NOISY, scene=1) for path in paths], Progress()).findings
    used = [finding for finding in findings if finding.used]
    assert {(finding.has_warning, "blurred or featureless" in finding.message) for finding in used} == {(expected,) * 2}
