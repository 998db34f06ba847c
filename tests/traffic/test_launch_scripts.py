"""Launch scripts are read as bash would run them, and nothing in them is run."""

import subprocess
import sys

import pytest

from aidc.formats import shell
from aidc.formats.jobs import open_job
from tests.support.scripts import script
from tests.support.traffic_cases import refusal

MODEL = "--hidden-size 96 --num-attention-heads 4 --seq-length 64 --global-batch-size 8"
LAUNCH = f"torchrun --nproc_per_node 8 train.py {MODEL}"


def words_from_bash(text, folder):
    prelude = r"""launch() { for word; do printf '%s\0' "$word"; done; printf '\1'; }; """
    done = subprocess.run(
        ["bash", "-c", prelude + text],
        capture_output=True,
        cwd=folder,
        env={"LC_ALL": "C.UTF-8", "PATH": "/usr/bin:/bin"},
        timeout=20,
        check=True,
    )
    assert not done.stderr
    return [call.split("\0")[:-1] for call in done.stdout.decode().split("\1")[:-1]]


def words_from_aidc(text):
    found = shell.follow(text, {}, shell.Budget())
    assert not found.unparsed
    return [command.words[1:] for command in found.commands if command.words[0] == "launch"]


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 400, 100))
def test_the_words_are_those_that_bash_gives(first, tmp_path):
    for seed in range(first, first + 100):
        text = script(seed)
        assert words_from_aidc(text) == words_from_bash(text, tmp_path), (seed, text)


@pytest.fixture
def read(write):
    def read(text, **keys):
        write(text, "run.sh")
        return open_job(write({"name": "job", "hosts": "h0", "model": "run.sh", **keys}))

    return read


def degrees(source):
    return source.job.shape.layers, source.job.parallelism.tp, source.job.parallelism.pp


@pytest.mark.parametrize(
    "text",
    [
        f"L=8\nT=2\n{LAUNCH} --num-layers $L --tensor-model-parallel-size ${{T}}",
        f'A=("--num-layers 8" "--tensor-model-parallel-size 2")\n{LAUNCH} ${{A[@]}}',
        f'C="{LAUNCH} --num-layers $((2 * 4))"\nC+=" --tensor-model-parallel-size 2"\neval $C',
        f'T=2\nsrun --mpi=pmix bash -c "{LAUNCH} --num-layers 8 --tensor-model-parallel-size $T"',
        f'go() {{ {LAUNCH} "$@"; }}\ngo --num-layers 8 --tensor-model-parallel-size 2 | tee log',
        f"declare -A L=([big]=8)\n{LAUNCH} 2>&1 --num-layers ${{L[big]}}"
        " --tensor_model_parallel_size=2",
        f'sbatch --wrap="{LAUNCH} --num-layers 8 `# deep` --tensor-model-parallel-size 2"',
        f"T=2; sbatch <<END\n{LAUNCH} --num-layers 8 --tensor-model-parallel-size $T\nEND\n",
        f"T=1; T=2 bash -l -c '{LAUNCH} --num-layers 8 --tensor-model-parallel-size $T'",
        f"""SMALL=no; T=2
        if [ "$SMALL" = yes ]; then T=4; MORE="--recompute-granularity full"; else MORE=; fi
        [ -d "$OUT" ] || mkdir "$OUT"
        echo {MODEL} --num-layers 1 --swiglu --bf16
        {LAUNCH} --num-layers 8 --tensor-model-parallel-size $T $MORE --save $OUT --lr $(cat lr)""",
    ],
)
def test_what_a_script_sets_itself_needs_no_note(read, text):
    source = read(text)
    assert (degrees(source), source.job.training.recompute, source.notes) == ((8, 2, 1), False, ())


def test_a_default_is_noted_and_a_given_variable_replaces_it(read):
    text = f"T=${{TP:-2}}; DIR=${{OUT:-x}}\n{LAUNCH} --num-layers 8 --save $DIR"
    text += " --tensor-model-parallel-size $T"
    assert degrees(source := read(text)) == (8, 2, 1)
    assert source.notes == ("The script's defaults are taken for TP.",)
    assert (degrees(source := read(text, variables={"TP": 4})), source.notes) == ((8, 4, 1), ())


def test_a_branch_that_is_not_known_is_noted_if_it_matters(read):
    text = f"""A="--num-layers 8"
    if [ "$SAVE" = 1 ]; then A="$A --recompute-granularity full"; fi
    if [ -n "$QUIET" ]; then A="$A --log-interval 100"; fi
    {LAUNCH} $A"""
    (note,) = read(text).notes
    assert note.startswith("Line 2: the condition depends on SAVE")
    assert "--recompute-granularity" in note
    assert read(text, variables={"SAVE": 1}).job.training.recompute


def test_all_unknown_variables_are_named_at_once_and_can_be_given(read):
    text = f"""case $1 in big) L=8;; small) L=4;; esac
    NODES=$(wc -l < hosts)
    {LAUNCH} --num-layers $L --tensor-model-parallel-size $((TP * 1)) --save $ELSEWHERE \\
        --pipeline-model-parallel-size $((NODES / 2))"""
    message = refusal(read, text)
    assert "run.sh:3: no value is known for TP, NODES, $1," in message
    assert "{TP: ..., NODES: ..., 1: ...}. The script's branches can then set L" in message
    assert degrees(read(text, variables={"1": "big", "TP": 2, "NODES": 8})) == (8, 2, 4)


def test_a_flag_that_only_some_branch_gives_is_traced_to_its_condition(read):
    text = 'SIZE=$1; if [ "$SIZE" = big ]; then DEPTH="--num-layers 8"; else DEPTH=; fi'
    text += f"\n{LAUNCH} $DEPTH"
    assert "no value is known for $1, so none for --num-layers" in refusal(read, text)
    assert degrees(read(text, variables={1: "big"})) == (8, 1, 1)
    assert "--num-layers is missing" in refusal(read, text, variables={1: "small"})


def test_a_condition_that_settles_no_missing_number_is_not_asked_for(read):
    text = f'A=; [ -n "$HALF" ] && A=--fp16\n{LAUNCH} $A --num-layers $L'
    assert refusal(read, text).endswith("give variables: {L: ...}")


def test_a_test_of_files_is_not_offered_as_a_variable(read):
    text = f"if [ -f big ]; then L=8; fi\n{LAUNCH} --num-layers $L"
    assert refusal(read, text).endswith("give variables: {L: ...}")


def test_any_argument_can_be_given_alone_and_a_value_without_effect_is_noted(read):
    text = f"L=8\n{LAUNCH} --num-layers $L --tensor-model-parallel-size ${{3:-2}}"
    source = read(text, variables={"1": "x", "3": 4, "L": 2})
    assert (degrees(source), "value of 1, L has no effect" in source.notes[0]) == ((8, 4, 1), True)


def test_a_loop_over_unknown_words_is_noted_if_it_matters(read):
    (note,) = read(f"L=4; for i in $(seq 2); do L=$((L * 2)); done; {LAUNCH} --num-layers $L").notes
    assert "Otherwise --num-layers may differ" in note


def test_a_value_that_the_job_overrides_need_not_resolve(read):
    text = f"{LAUNCH} --num-layers 8 --tensor-model-parallel-size $T --vocab-size 1000"
    source = read(text + " --zero-stage $Z", parallelism={"tp": 4}, training={"sharding": "zero2"})
    assert (degrees(source), source.job.shape.vocabulary, source.notes) == ((8, 4, 1), 1024, ())


@pytest.mark.parametrize(
    ("more", "note"),
    [
        (' "$@"', "Any flags in $@ are missed"),
        (" --bf16 $EXTRA", "Any flags in EXTRA are missed"),
        (" --recompute-granularity $HOW", "its default is taken, since HOW has no value"),
        ("\n--bf16", "line 2 are read, though a backslash is missing"),
        (f"\n{LAUNCH} --num-layers 9", "line 1 is read. Others are on line 2"),
        (" --tokenizer-type Llama2Tokenizer", "its usual 32,000 tokens are assumed"),
        (" --linear-attention-freq 4", "no flag turns linear attention on"),
        ("\nwhile [ $# -gt 0 ]; do shift; done", "reads options of its own"),
        ("\nexport NCCL_IB_QPS_PER_CONNECTION=4", "is not read: `queue_pairs` must agree"),
        ("\nsource more.sh", "is not opened, and may change it: more.sh"),
    ],
)
def test_what_cannot_be_known_is_noted(read, more, note):
    (found,) = read(f"{LAUNCH} --num-layers 8{more}").notes
    assert note in found


def test_nothing_is_run_and_no_other_file_is_opened(write, tmp_path):
    mark, other = tmp_path / "ran", write(f"touch {tmp_path}/ran", "other.sh")
    lines = [f"A=$(touch {mark})", f"B=`touch {mark}`", f"source {other}", f". {other}"]
    lines += [f"C=$(< {other})", f"eval 'touch {mark}'", f"bash -c 'touch {mark}'", f": > {mark}"]
    lines += [f"D=$(( x[$(touch {mark})] ))", f"cat <(touch {mark})", f"E=({tmp_path}/*)"]
    path = write("\n".join([*lines, f"{LAUNCH} --num-layers 8"]), "run.sh")
    job = write({"name": "job", "hosts": "h0", "model": "run.sh"})
    watcher = f"""
import sys
from aidc.formats import launches, load_job
seen = []
sys.addaudithook(lambda event, arguments: seen.append((event, str(arguments[:1]))))
load_job({str(job)!r})
watched = ("open", "os.", "subprocess.", "glob.", "socket.")
print(*(what for event, what in list(seen) if event.startswith(watched)), sep="\\n")
"""
    lines = subprocess.check_output([sys.executable, "-c", watcher], text=True).splitlines()
    assert [line for line in lines if ".py" not in line] == [f"('{job}',)", f"('{path}',)"]
    assert not mark.exists()


@pytest.mark.parametrize(
    "text",
    [
        "A=xx\n" + "A=$A$A\n" * 60,
        "A=(x y)\n" + 'A+=("${A[@]}")\n' * 60,
        "A=xx\nwhile true; do A+=$A; done\n",
        "A=aaaa\n" + "A=${A//a/$A}\n" * 9,
        "while true; do :; done\n",
        "f() { f; f; }; f\n",
        "A='eval $A'; eval $A\n",
        "A=A; B=$((A))\n",
        "A=1\n"
        + "".join(f"A{'x' * (n + 1)}='A{'x' * n}+A{'x' * n}'\n" for n in range(40))
        + f": $((A{'x' * 40}))\n",
        "A=" + "${B:-" * 5000 + "1" + "}" * 5000 + "\n",
        "A=$((" + "(" * 20_000 + "1" + ")" * 20_000 + "))\n",
        "if true; then " * 5000 + ":" + "; fi" * 5000 + "\n",
        "for a in 1 2 3 4 5 6 7 8 9; do " * 12 + ":" + "; done" * 12 + "\n",
    ],
    ids=lambda text: text[:12],
)
def test_a_script_that_grows_or_nests_without_end_is_refused(read, text):
    assert "run.sh: the script cannot be followed" in refusal(read, text + LAUNCH)
