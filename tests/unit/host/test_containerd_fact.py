"""The installed containerd's version, which Salt's cache keeps."""

from _k8s_formula.host import facts


def test_containerd_is_asked_again_only_when_its_program_has_changed(tmp_path, monkeypatch):
    program, asked = tmp_path / "containerd", tmp_path / "asked"
    monkeypatch.setattr(facts, "_find", {"containerd": str(program)}.get)

    def install(version):
        program.write_text(f"#!/bin/sh\nprintf x >>{asked}\necho containerd v{version}\n")
        program.chmod(0o755)

    def version():
        return facts.gather({"id": "ctl01"}, str(tmp_path)).containerd

    install("1.7.24")
    assert (version(), version(), asked.read_text()) == ("1.7.24", "1.7.24", "x")
    install("2.1.9")
    assert version() == "2.1.9"
    (tmp_path / "kubernetes-containerd.json").write_text("{")
    assert (version(), asked.read_text()) == ("2.1.9", "xxx")
