"""The README and the manual: their code runs, their commands parse and their links lead somewhere.

A page's `python` blocks run in order, in one namespace that starts empty. They run in a folder that
holds `scene.ply`, `scene.spz` and a capture of that scene in `capture`.
"""

import contextlib
import functools
import re
import shlex
import shutil
import textwrap
from pathlib import Path
from urllib.parse import unquote, urlsplit

import jax
import numpy as np
import pytest
import runs
import tiny_capture

import jax_splat as js
from jax_splat import cli

ROOT = Path(__file__).resolve().parents[2]
PAGES = [
    "README.md",
    "CHANGELOG.md",
    *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md")),
]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def blocks(page, language):
    """Each block, after as many empty lines as make its line numbers the page's."""
    text = (ROOT / page).read_text("utf-8")
    return [
        "\n" * text.count("\n", 0, found.start(2)) + textwrap.dedent(found[2])
        for found in FENCE.finditer(text)
        if found[1] == language
    ]


def write_scene(folder, count=200):
    random = np.random.default_rng(0)
    means, base = random.uniform(-0.5, 0.5, (2, count, 3))
    colors = js.Harmonics(3 * base, random.normal(0, 0.1, (count, 3, 3)))
    scales, quats = random.uniform(0.03, 0.1, (count, 3)), random.normal(size=(count, 4))
    scene = js.Gaussians.from_activated(means, scales, quats, np.full(count, 0.8), colors)
    for name in ("scene.ply", "scene.spz"):
        js.io.save(folder / name, scene)
    return scene


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a page once, and gives the names as they stood after each of its blocks."""
    files = tmp_path_factory.mktemp("files")
    sizes = [(48, 64)] * len(tiny_capture.NAMES)
    tiny_capture.write(files / "capture", scene=write_scene(files), sizes=sizes)

    @functools.cache
    def run_page(page):
        names, stages = {"__name__": "__main__"}, []
        folder = shutil.copytree(files, tmp_path_factory.mktemp("page") / "files")
        with contextlib.chdir(folder), runs.one_device():
            for code in blocks(page, "python"):
                exec(compile(code, ROOT / page, "exec"), names)
                stages.append(dict(names))
        return stages

    return run_page


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_a_page_s_code_runs(run, page, request):
    if any("js.viewer" in code for code in blocks(page, "python")):
        request.getfixturevalue("with_viser")
    assert len(run(page)) == (ROOT / page).read_text("utf-8").count("```python")


def test_the_readme_example_does_what_its_comments_say(run):
    names = run("README.md")[0]
    image, images = np.asarray(names["image"]), np.asarray(names["images"])
    assert images.shape == (2, 240, 320, 3)
    assert image.max() > 0.5
    np.testing.assert_allclose(images[0], image, atol=1e-6)
    assert np.abs(images[1] - image).max() > 0.5
    # The picture is linear in the colours.
    along_colors = np.sum(names["gradient"].colors * names["scene"].colors)
    np.testing.assert_allclose(along_colors, image.mean(), rtol=1e-4)


def test_the_tutorial_fits_a_view_that_it_has_not_seen(run):
    names = run("docs/tutorial.md")[-1]
    photo = np.asarray(names["photo"])
    assert names["gradient"].means.shape == (100, 3)
    assert np.abs(names["eyes"] - np.asarray(names["camera"].position)).sum(axis=1).min() > 0.5
    assert np.mean((names["fitted"] - photo) ** 2) < 0.02 * np.mean(photo**2)


def test_the_additive_page_does_what_its_comments_say(run):
    names = run("docs/additive.md")[0]
    image = np.asarray(names["image"])
    np.testing.assert_allclose(image[32, 32], [1, 0.5, 0], atol=1e-6)
    np.testing.assert_allclose(names["images"][0], image, atol=1e-6)
    np.testing.assert_array_equal(names["part"], image[16:24, 32:56])


def test_the_parts_page_does_what_its_comments_say(run):
    names = run("docs/parts.md")[-1]
    images = np.asarray(names["images"])
    cameras = js.stack([names["fixed"], names["wrist"]])
    still = np.asarray(jax.vmap(js.render, in_axes=(None, 0))(names["scene"], cameras).image)
    assert images.shape == (8, 2, 48, 64, 3)
    np.testing.assert_allclose(images[0], still, atol=1e-5)
    assert np.abs(images[-1] - still).max(axis=(1, 2, 3)).min() > 0.1
    assert names["pruned"].scene.count == 60
    assert np.mean(names["left"].means[:, 0] < 0) > 0.9 and names["left"].count > 50
    assert names["row"] >= 0 and names["part"] == (names["scene"].means[names["row"], 1] < 0) - 1


def test_the_migration_recipes_put_a_point_where_its_camera_sees_it(run):
    names = run("docs/migrating.md")[-1]
    # A camera at (0, 0, -2) sees this point an eighth of the focal length right of and above its
    # axis. With a focal length of 64 that is (40, 16), in a picture of 64 by 48.
    pose = np.eye(4, dtype="f4")
    pose[2, 3] = 2
    one = np.ones((1, 1), "f4")
    means, scales, quats = one * [0.25, -0.25, 0], np.full((1, 3), 0.05), one * [1, 0, 0, 0]
    rgb, opacity, black = one * [1, 1, 1], 0.9 * one, np.zeros(3, "f4")
    K = np.array([[[64, 0, 32], [0, 64, 24], [0, 0, 1]]], "f4")
    gsplat, _ = names["rasterization"](means, quats, scales, opacity[0], rgb, pose[None], K, 64, 48)
    inria = names["rasterize"](
        means, opacity, rgb, scales, quats, pose.T, 0.5, 0.375, 48, 64, black
    )
    scene = (x[None] for x in (means, rgb, scales, quats, opacity))
    cameras = np.linalg.inv(pose)[None, None], np.array([[[1, 64 / 48, 0.5, 0.5]]], "f4")
    diffsplat, *_ = names["deferred_bp"](*scene, 48, 64, *cameras, bg_color=black)
    # GSASR's centres run from 0 to 1 across the picture, and its first scale is the vertical one.
    row = np.array([[0, -1, 0, 0, 0, 0, 0, 40 / 64, 16 / 48]], "f4")
    gsasr = names["splat"](row, 48, 64, scale=6.0)
    for picture in (gsplat[0, :, :, 0], inria[0], diffsplat[0, 0, 0], gsasr[0]):
        weights = np.asarray(picture) / np.sum(picture)
        centroid = [w @ (np.arange(len(w)) + 0.5) for w in (weights.sum(0), weights.sum(1))]
        np.testing.assert_allclose(centroid, (40, 16), atol=1e-3)
    np.testing.assert_allclose(weights.sum(1) @ (np.arange(48) - 15.5) ** 2, 2.5**2, rtol=1e-3)


def commands(script):
    """The arguments of each `jax-splat` in a shell script."""
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        arguments = None
        for word in [*words, ";"]:
            if arguments is None:
                arguments = [] if word.rpartition("/")[2] == "jax-splat" else None
            elif word and set(word) <= set(words.punctuation_chars):
                yield arguments
                arguments = None
            else:
                arguments.append(word)


@pytest.fixture
def parses(monkeypatch):
    """Whether the real parser accepts these arguments. The command itself does not run."""
    for name, command in cli._COMMANDS.items():
        monkeypatch.setitem(cli._COMMANDS, name, functools.wraps(command)(lambda *_, **__: None))

    def accepts(arguments):
        try:
            return cli.main(arguments) == 0
        except SystemExit as stop:
            return stop.code == 0

    return accepts


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")])
def test_a_page_s_commands_parse(parses, page):
    found = [arguments for script in blocks(page, "sh") for arguments in commands(script)]
    assert [arguments for arguments in found if not parses(arguments)] == []


def test_a_wrong_command_is_noticed(parses):
    script = "A=1 bin/jax-splat info 'a b' && jax-splat render a \\\n --wdth 3  # jax-splat x\nls"
    found = list(commands(script))
    assert found == [["info", "a b"], ["render", "a", "--wdth", "3"]]
    assert [parses(arguments) for arguments in found] == [True, False]


def prose(path):
    return FENCE.sub("", path.read_text("utf-8"))


def anchors(path):
    """As GitHub makes them from headings, numbering those that repeat."""
    headings = re.findall(r"^#+ +(.*?) *$", prose(path), re.MULTILINE)
    slugs = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{s}-{n}" if (n := slugs[:i].count(s)) else s for i, s in enumerate(slugs)}


def broken_links(path):
    for link in re.findall(r'(?:\]\(|<img src=")([^)"\s]+)', re.sub(r"`[^`\n]*`", "", prose(path))):
        parts = urlsplit(link)
        if parts.scheme:
            continue
        target = path.parent / unquote(parts.path) if parts.path else path
        if not target.exists() or (parts.fragment and parts.fragment not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES)
def test_a_page_s_links_lead_somewhere(page):
    assert list(broken_links(ROOT / page)) == []


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("## The `js.io` way\n[a](a.md#the-jsio-way) [`b`](#way) ![c](c.png) `[d](e)`")
    assert list(broken_links(page)) == ["#way", "c.png"]
