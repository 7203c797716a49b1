"""The budgets, weights and thresholds of the search, each with its reason.

Effort is counted and not timed, so that a seed repeats a run on any machine. One unit is a token of the model's, or
the fork for one test run. On two cores each takes about 10 ms. Likelihoods are in nats.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Policy:
    # What test runs cost
    test_effort: float = 0.2  # Each test in a fork, before its own work.
    events_an_effort: int = 50_000  # Lines of Python that run in one unit's time.
    effort_a_second: int = 100
    import_effort: float = 15  # Importing the suite afresh, or starting a command.
    hang_effort: float = 12  # Waiting out a patch that hangs.
    lines_an_effort: int = 60  # Vetting a longer function costs more than testing it, so it comes second.
    traced_effort: float = 160  # Tracing in the first run, after which a failure is worth more than coverage.

    # Where to look
    suspects: int = 8
    windows: int = 4  # Of one long function, for the model.
    rank_decay: float = 0.85  # Scores are often tied, and ties must be broken.
    window_decay: float = 0.8
    turn_decay: float = 1.8  # The exponent by which each fruitless turn lowers the next one's priority.
    rule_lines: int = 400  # Rules need no context, so they see far more than the model.

    # What a first turn is worth at the top site. Cheap and sure ways come first.
    evident_worth: float = 9
    rules_worth: float = 3
    reasoning_worth: float = 2.5
    guard_forks_worth: float = 2
    forks_worth: float = 1
    conditions_worth: float = 0.9
    correction_worth: float = 0.8
    pairs_worth: float = 0.6

    # How long a turn lasts
    rules_effort: float = 180
    rules_cost: float = 9.5  # Costlier edits are seldom right, so they wait for a later turn.
    fork_batches: int = 11
    guard_batches: int = 12
    brief_fork_batches: int = 5  # Against a patch that is only a little doubtful.
    correction_effort: float = 620
    turn_growth: float = 1.5
    brief_share: float = 0.7
    rewrite_overrun: float = 400  # For each turn so far, so that a rewrite that has begun can end.
    short_code: int = 60  # In tokens. It has few forks worth trying.
    long_code: int = 200  # It rewrites slowly.
    tested_ahead: float = 3  # Testing a fork is cheaper than decoding one, so one this much costlier goes first.
    paired: int = 8  # The model's favourite edits at each place, to try together.
    further: float = 35  # After a first pass, since it is often not the best.
    further_forking: float = 120
    versions_compared: int = 4  # For an instruction, which every harmless version satisfies.

    # What the papers' methods and the ablations switch off
    forks: bool = True
    reflects: bool = True
    method: str | None = None
    always_reasons: bool = False  # Even with a model that is too small for it.
    doubts: bool = True

    # Asking a capable model
    prompt_tokens: int = 7400  # More seldom helps, and buries the likely places.
    least_prompt_tokens: int = 700
    reading_share: float = 0.2  # Of the time limit, for the model to read one prompt.
    words_if_run: float = 0.9  # Words shared with the failing test, beside coverage's 1.
    words_if_not_run: float = 0.7
    link_weight: float = 0.85  # Of a top site's score, for its callers, callees and neighbours.
    seen_discount: float = 0.75  # For each prompt that has shown a function in vain.
    reply_tokens: int = 1200
    thinking_tokens: int = 4000  # On top of those, where the server is fast.
    fast_reading: int = 1000  # Tokens a second, above which several answers take little longer than one.
    samples: int = 3
    temperature: float = 0.7

    # What speaks for a patch
    history_credit: float = 18  # Any added line makes code less likely, even one that was there before.
    guard_credit: float = 8  # Besides its size. The model is still asked, since a guard can hide a fault.
    evident_credit: float = 30  # It follows from the failure itself, so its likelihood is not asked.
    reasoned_credit: float = 40  # A model that saw the evidence wrote it whole, so it is not shrunk either.

    # Choosing
    finalists: int = 5
    tidying_effort: float = 130  # For each of shrinking and trying rivals.
    size_cost: float = 1  # For each lexeme.
    alike_size_cost: float = 1.5  # Among patches that behave the same, a small diff counts for more.
    stranded_cost: float = 4  # For each line that no longer runs, up to five.
    support_weight: float = 10
    earlier_edit_cost: float = 8  # A patch on top of a partial one may only be making up for it.
    close: float = 1.5  # Within this, the critic decides between the best two.
    tokens_past_edit: int = 12  # Further on, old and new are equally likely.

    # Doubting. The weights of its signals are fitted, and lie in ranking/weights.json.
    watched_tests: int = 12
    chance_effort: float = 50  # For repeating a failure that may be the dice's.
    sure: float = 0.95  # Below this confidence, a believed patch must hold its own against one turn of the model's.
    doubted_looks: int = 6  # Model turns to spend on a better patch than one that is not believed.
    unscored_looks: int = 4  # Than a rule's, where the model cannot say how likely that is.
    least_looks: float = 0
    plausible: float = -2  # For a partial patch, which tests cannot vouch for.
    plausible_if_silencing: float = 5
    partials_read: int = 4
    choosing_seconds: float = 2  # Kept back from the time limit.

    # The weight of a search from a partial patch, beside its parent's. Many edits get one assertion further by luck.
    after_mending: float = 1.5
    after_silencing: float = 0.4
    after_plausible_step: float = 0.6
    after_lucky_step: float = 0.1

    # Where nothing fails: the least confidence at which to suggest a patch. On right code, opinion reached 3.8.
    for_example: float = -5
    for_crash: float = 2
    for_opinion: float = 6
    surprise: float = 3  # How much likelier another token must be for a fork to open there.
    opinion_batches: int = 8
    opinion_effort: float = 900
    mending_seconds: float = 30  # The time limit of the search for one finding.


POLICY = Policy()
