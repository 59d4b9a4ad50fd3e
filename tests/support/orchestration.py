"""Reads the output of `salt-run --out=json state.orchestrate`."""


def steps_of(result):
    """Step -> its result, in order."""
    (states,) = result.json()["data"].values()
    assert isinstance(states, dict), states
    ordered = sorted(states.values(), key=lambda state: state["__run_num__"])
    return {state["__id__"]: state for state in ordered}


def failure(steps):
    """What the steps that failed, and the states that failed in them, said."""
    lines = []
    for name, step in steps.items():
        if step["result"] is False:
            lines.append(f"{name}: {step['comment']}")
            for states in step["changes"].get("ret", {}).values():
                found = (
                    states.values() if isinstance(states, dict) else [{"result": False, "comment": states}]
                )
                lines += [str(state["comment"]) for state in found if state["result"] is False]
    return "\n".join(line for line in lines if not line.startswith("One or more requisite failed"))


def succeeded(steps):
    assert not failure(steps), failure(steps)
    return steps


def plan_of(steps):
    (states,) = steps["Check the cluster"]["changes"]["ret"].values()
    return next(iter(states.values()))["changes"]
