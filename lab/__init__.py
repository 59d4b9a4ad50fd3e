"""A throwaway Kubernetes cluster on one machine: real systemd nodes under a real salt master.

    with Lab.boot(masters=1, workers=2) as lab:       # bare nodes; nothing is applied yet
        lab.apply().check()                           # salt '*' state.apply kubernetes
        lab.verify()
        assert lab.apply(test=True).changed == {}     # node -> state ids; also .failed, .states(node)

        lab.kubectl("get nodes")["items"]
        lab.run("cmp01", "systemctl is-active kubelet").ok        # also .status, .stdout, .stderr
        lab.salt("cmp*", "k8s_addons.node_labels")                # also salt_call, salt_run
        lab.wait_for(lambda: lab.kubectl("get pod web")["status"]["phase"] == "Running", timeout=60)

        lab.merge_pillar({"kubernetes": {...}}, "cmp01")          # set_pillar replaces; no node means all
        lab.add_node("cmp03")
        lab.apply("cmp03", "kubernetes.pool", exclude="kubernetes.master")
        lab.apply_masterless("ctl01", lab.pillar("ctl01"))
        lab.set_version("1.33.4")                                 # serves it, and names it in the pillar
        lab.serve(tree)                               # updates the formula; needs Lab.boot(formula=...)

        lab.stop("ctl01")                             # start, reboot, rebuild, remove_node
        lab.cut_off("ctl02")                          # reconnect
        lab.write("cfg01", "/srv/salt/mine.sls", "...")           # read, copy; /srv/salt is salt://

        lab.mirror.add("example.org/app.yaml", "...")             # returns its address
        lab.mirror.stage("helm")
        lab.mirror.publish_stand_in("quay.io/calico/node:v3.1.3", ["/bin/calico-node"])
        lab.mirror.requests()

`lab.artifacts.binaries` gives the real programs without a lab, and `lab.images.Image` builds an image.
"""

from lab.cluster import Lab
from lab.host import LabError, wait_for
from lab.results import Result, StateRun

__all__ = ["Lab", "LabError", "Result", "StateRun", "wait_for"]
