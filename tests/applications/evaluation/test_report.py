import shlex
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import textonlib as tl
from tests.samples import make_smooth_image, save_image
from textonlib.rendering.tables import to_latex


def read_report_header(directory):
    return (directory / "report.html").read_text("utf-8").partition("<h2")[0]


def test_report_command_reproduces_the_scores(image_directory, tmp_path, run_cli):
    options = {"groups": r"^\d", "train": [1, 2], "seed": 3, "exclude": ["7.*", "6.*"]}
    result = tl.evaluate(
        image_directory, ["cooccurrence", "lbp"], out=tmp_path / "first", jobs=1, **options
    )
    assert run_cli(*shlex.split(result.format_command())[1:], "--out", tmp_path / "second")[0] == 0
    expected = pd.read_csv(tmp_path / "first" / "scores.csv")
    assert pd.read_csv(tmp_path / "second" / "scores.csv").equals(expected)
    header = read_report_header(tmp_path / "first")
    assert result.summary() in header
    assert "--seed 3" in header


def test_report_names_a_failed_method_and_scores_the_others(image_directory, tmp_path):
    def raise_error(image):
        raise RuntimeError("test failure")

    with pytest.raises(RuntimeError):
        tl.evaluate(image_directory, [raise_error, "lbp"], out=tmp_path / "out", jobs=1)
    header = read_report_header(tmp_path / "out")
    assert "raise_error failed: test failure" in header
    assert "lbp has a balanced" in header


def test_interrupted_evaluation_preserves_the_previous_report(image_directory, tmp_path):
    class InterruptedClassifier(tl.ChiSquareNN):
        def fit(self, X, y):
            raise KeyboardInterrupt

    def read_files():
        return {path.name: path.read_bytes() for path in (tmp_path / "out").glob("[!.]*")}

    tl.evaluate(image_directory, "lbp", out=tmp_path / "out", jobs=1)
    expected = read_files()
    with pytest.raises(KeyboardInterrupt):
        tl.evaluate(
            image_directory, [np.ptp, InterruptedClassifier()], out=tmp_path / "out", jobs=1
        )
    assert read_files() == expected


@pytest.fixture(scope="module")
def large_report(tmp_path_factory):
    """Return an evaluation with 70 classes, and the directory of its report."""
    images = [make_smooth_image((16, 16), seed) for seed in range(280)]
    dataset = tl.Database("test", images=images, labels=[f"kind_{i % 70}" for i in range(280)])
    directory = tmp_path_factory.mktemp("report")
    return tl.evaluate(dataset, ["lbp", np.ptp], train=[1, 2], out=directory, jobs=1), directory


def test_report_with_many_classes_lists_confusions_without_a_matrix(large_report):
    result, directory = large_report
    row = result.find_top_confusions().query("L == 2").iloc[0]
    page = (directory / "report.html").read_text("utf-8")
    assert f"<h3>{row['class']}, predicted as {row['taken for']}</h3>" in page
    assert "Confusion matrix" not in page


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_tables_compile_and_fit_the_page(large_report, tmp_path):
    names = [f"木 é ą {{%_{i}\t/" + "long_name/" * 6 for i in range(400)]
    large_table = pd.DataFrame(np.ones((400, 40)), names).reset_index()
    tables = [path.read_text("utf-8") for path in large_report[1].glob("*.tex")]
    assert len(tables) == 6
    tables.append(to_latex(large_table, "Ω & ω"))
    source = "\n".join([r"\documentclass{article}\begin{document}", *tables, r"\end{document}"])
    (tmp_path / "all.tex").write_text(source, "utf-8")
    command = ["pdflatex", "-interaction=batchmode", "-draftmode", "all.tex"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).returncode == 0
    log = (tmp_path / "all.log").read_text("utf-8", "replace")
    assert "too large" not in log  # A table is taller than the page.
    assert "Overfull" not in log  # A table is wider than the page.


def test_features_command_writes_the_same_named_features_to_csv_and_npz(
    image_directory, tmp_path, run_cli
):
    for name in "f.csv", "f.npz":
        assert (
            run_cli(
                "features", image_directory, tmp_path / name, "--method", "lbp", "cooccurrence"
            )[0]
            == 0
        )
    table = pd.read_csv(tmp_path / "f.csv")
    arrays = np.load(tmp_path / "f.npz")
    assert table["label"].tolist() == arrays["labels"].tolist()
    assert_allclose(table[arrays["feature_names"]], arrays["features"])
    expected = tl.lbp(tl.read_image(image_directory / table["image"][9]))
    assert_allclose(table.filter(regex="^lbp_").iloc[9], expected)


def test_features_command_accepts_unlabelled_images(tmp_path, run_cli):
    save_image(make_smooth_image((32, 32)), tmp_path / "flat" / "one.png")
    assert run_cli("features", tmp_path / "flat", tmp_path / "f.csv", "--method", "lbp")[0] == 0
    assert pd.read_csv(tmp_path / "f.csv").shape == (1, 55)


@pytest.mark.parametrize(
    ("file_name", "method", "message"),
    [("f.csv", "statistical_mr8", "dictionary"), ("f.txt", "lbp", ".npz")],
)
def test_features_command_rejects_invalid_arguments(
    tmp_path, run_failing_cli, file_name, method, message
):
    assert message in run_failing_cli(
        "features", tmp_path, tmp_path / file_name, "--method", method
    )


def test_features_command_does_not_overwrite_an_edited_file(tmp_path, run_cli, run_failing_cli):
    save_image(make_smooth_image((32, 32)), tmp_path / "flat" / "one.png")
    command = "features", tmp_path / "flat", tmp_path / "f.csv", "--method", "lbp"
    assert run_cli(*command)[0] == 0
    (tmp_path / "f.csv").write_text("edited")
    assert "f.csv" in run_failing_cli(*command)
    assert (tmp_path / "f.csv").read_text() == "edited"
