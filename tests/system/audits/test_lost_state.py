"""`twinrun resume` names what a checkpoint lacks, and confirms it by putting it back."""

from support.project import TORCHRUN

# It saves its weights, its step and torch's generator after every fourth step.
LOOP = """
    import collections
    model, first = nn.Linear(4, 1), 1
    {setup}
    def main(first=1):
        {variables}
        if os.path.exists("last.pt"):
            saved = torch.load("last.pt")
            model.load_state_dict(saved["model"])
            torch.set_rng_state(saved["rng"])
            first = saved["step"] + 1
            {after_loading}
        for step in range(first, 11):
            started = time.time()
            {step}
            if step % 4 == 0 and os.environ.get("RANK", "0") == "0":
                saved = dict(model=model.state_dict(), rng=torch.get_rng_state(), step=step)
                torch.save(saved, "last.pt")
    main()
"""


def lost_state(project, command=("python", "train.py"), **parts):
    empty = dict.fromkeys(("setup", "variables", "after_loading"), "pass")
    project.script(LOOP.format(**empty | parts))
    cause = project.resume("DIVERGED", "--kill-after", 6, explain=True, command=command)["cause"]
    advice = f"{cause['summary']}; {cause['fix']}"
    assert "loader" not in advice and "get_rng_state" not in advice
    return cause


def test_a_replay_buffer_inside_an_object_is_named(project):
    cause = lost_state(
        project,
        setup="class Agent: pass",
        variables="agent = Agent(); agent.memory, agent.seen = collections.deque(maxlen=5), 0",
        step="agent.seen += 1; agent.memory.append(torch.rand(2, 4)); "
        "train(1, model, batch=lambda _: sum(agent.memory))",
    )
    assert (cause["subject"], cause["confirmed"]) == ("agent.memory", True)
    assert cause["line"] == project.line_of("torch.save")


def test_a_batch_that_was_fetched_ahead_is_named(project):
    cause = lost_state(
        project,
        variables="ahead = torch.rand(2, 4)",
        step="batch, ahead = ahead, torch.rand(2, 4); train(1, model, batch=lambda _: batch)",
    )
    assert (cause["subject"], cause["confirmed"]) == ("ahead", True)


def test_a_line_that_draws_after_the_restore_is_named(project):
    cause = lost_state(
        project,
        after_loading="spare = nn.Linear(4, 1).weight",
        step="train(1, model, batch=lambda _: torch.rand(2, 4))",
    )
    assert cause["confirmed"] and "again after it is restored" in cause["summary"]
    assert cause["line"] == project.line_of("spare = ")


def test_one_ranks_generator_is_named(project):
    cause = lost_state(
        project,
        command=(*TORCHRUN, "train.py"),
        setup="torch.distributed.init_process_group('gloo'); "
        "optimizer = torch.optim.SGD(model.parameters())",
        variables="torch.manual_seed(torch.distributed.get_rank())",
        step="optimizer.zero_grad(); model(torch.rand(2, 4)).sum().backward(); "
        "[torch.distributed.all_reduce(p.grad) for p in model.parameters()]; optimizer.step()",
    )
    assert cause["confirmed"] and cause["summary"].endswith("torch's generator on rank 1")


def test_what_cannot_be_put_back_stays_unconfirmed_and_blames_no_loader(project):
    cause = lost_state(
        project,
        variables="rows = (torch.full((2, 4), n / 9) for n in range(99))",
        step="train(1, model, batch=lambda _: next(rows))",
    )
    assert not cause["confirmed"] and "the batches" in cause["summary"]
