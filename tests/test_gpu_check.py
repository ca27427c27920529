from benchmarks import gpu_check


def test_the_gpu_check_passes_on_a_cpu_at_toy_sizes(capsys):
    assert gpu_check.main(["--device", "cpu", "--toy"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert sum(line.startswith("ok") for line in lines) == 11
    timed = [line for line in lines if line.startswith("time")]
    assert sum("stock ONNX" in line for line in timed) == 4
    assert sum("generate" in line for line in timed) == 4
    assert sum("over HTTP" in line for line in timed) == 3
