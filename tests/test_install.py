import subprocess
import sys
import zipfile

from tests.support.cli import EXAMPLES, ROOT, succeed


def test_a_wheel_works_outside_the_checkout(tmp_path):
    pip = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--quiet",
        "--no-deps",
        "--wheel-dir",
        tmp_path,
        ROOT,
    ]
    subprocess.run(pip, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert any(name.endswith("man1/graphtool.1") for name in wheel.namelist())
        wheel.extractall(tmp_path)
    assert (tmp_path / "graphtool" / "py.typed").exists()
    steps = ["run", EXAMPLES / "classifier.pbtxt", "strip-retvals", "simplify"]
    script = "import graphtool, os; assert graphtool.__file__.startswith(os.getcwd()); import graphtool.__main__"
    done = subprocess.run([sys.executable, "-c", script, *steps], cwd=tmp_path, capture_output=True)
    assert (done.stderr, done.stdout) == (b"", succeed(*steps))
