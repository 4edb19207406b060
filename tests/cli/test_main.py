import subprocess
import sys
from importlib.metadata import version

import pytest

from restow.cli.main import build, main
from restow.cli.output import print_json

COMMANDS = [name for name in build() if not name.startswith("-")]

EVERYWHERE = (
    "--kube-api-qps=40 --kube-api-burst=60 --metrics-bind-address=:8080 --master=https://hub.test "
    "--health-probe-bind-address=10.0.0.1:10351 --enable-pprof=false --logging-format=json --v=4 "
    "--profiling-bind-address=:6060 --feature-gates=AllAlpha=true,AllBeta=true --logtostderr "
    "--log-flush-frequency=5s --vmodule=a=1"
)
DECIDERS = (
    "--leader-elect=false --leader-elect-lease-duration=1m30s --leader-elect-renew-deadline=10s "
    "--leader-elect-retry-period=2s --leader-elect-resource-namespace=x "
    "--scheduler-estimator-timeout=3s --scheduler-estimator-port=10352 "
    "--scheduler-estimator-service-namespace=x --scheduler-estimator-service-prefix=x "
    "--scheduler-estimator-cert-file=a --scheduler-estimator-key-file=b "
    "--scheduler-estimator-ca-file=c --insecure-skip-estimator-verify=false"
)
KARMADAS = {
    "estimator": "--cluster-name=m1 --server-port=10352 --parallelism=16 --grpc-auth-cert-file=a "
    "--grpc-auth-key-file=b --grpc-client-ca-file=c --insecure-skip-grpc-client-verify=false",
    "scheduler": f"{DECIDERS} --enable-scheduler-estimator=true --scheduler-name=x --plugins=* "
    "--disable-scheduler-estimator-in-pull-mode --enable-empty-workload-propagation=false "
    "--leader-elect-resource-name=x --rate-limiter-base-delay=5ms --rate-limiter-qps=10 "
    "--rate-limiter-max-delay=16m40s --rate-limiter-bucket-size=100",
    "descheduler": f"{DECIDERS} --unschedulable-threshold=5m0s --descheduling-interval=2m",
}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    assert main([command, "--help"]) == 0
    assert f"Usage: restow {command}" in capsys.readouterr().out


@pytest.mark.parametrize("service", KARMADAS)
def test_a_service_takes_karmadas_flags_in_gos_spelling(service):
    arguments = [service, *EVERYWHERE.split(), *KARMADAS[service].split()]
    command, given, _ = build().parse_args(arguments, exit_on_error=False)
    assert command.__name__ == service
    assert [each.v for each in given.kwargs.values() if hasattr(each, "v")] == [4]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("schedule", 'Did you mean "scheduler"'),
        ("sandbox up --nodez=1", "See `restow sandbox up --help`."),
        ("explain deployment web", "unexpected argument 'web'"),
        ("explain", "WORKLOAD is missing"),
        ("join m1", "--cluster-kubeconfig is missing"),
        ("status --kubeconfig", "--kubeconfig needs a value"),
        ("--kubeconfig x status", "give the command first, and '--kubeconfig' after it"),
        ("drain -l a=b -l c=d", "multiple times"),
        ("descheduler --unschedulable-threshold=5", "'5' is not a duration"),
        ("scheduler --feature-gates=Failover", "write Failover=true or Failover=false"),
        (
            "scheduler --metrics-bind-address=8080",
            "--metrics-bind-address: '8080' is not an address",
        ),
        ("scheduler --kubeconfig=gone\x1b[2J", "gone\\x1b[2J: No such file"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(arguments, message, capsys):
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err


def test_help_and_version_are_words_too(capsys):
    assert (main(["help", "sandbox", "up"]), main(["version"])) == (0, 0)
    shown = capsys.readouterr().out.splitlines()
    assert (shown[0], shown[-1]) == ("Usage: restow sandbox up [OPTIONS]", version("restow"))


def test_the_last_of_a_services_repeated_flags_wins_as_in_go():
    arguments = ["scheduler", "--v=2", "--leader-elect=true", "--v=4", "--leader-elect=false"]
    given = build().parse_args(arguments, exit_on_error=False)[1].kwargs
    assert (given["flags"].v, given["leader"].leader_elect) == (4, False)


def test_a_line_break_in_a_name_forges_no_message(capsys):
    assert main(["status", "--kubeconfig=a\nrestow: all is well"]) == 2
    assert [line[:7] for line in capsys.readouterr().err.splitlines()].count("restow:") == 1


def test_json_holds_nothing_that_steers_a_terminal(capsys):
    print_json({"name": "a\x1b\x9b\u202eé"})
    assert capsys.readouterr().out == '{\n  "name": "a\\u001b\\u009b\\u202eé"\n}\n'


def test_help_shows_a_commands_whole_description_and_breaks_no_flag(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    main(["propagator", "--help"])
    main(["status", "--help"])
    shown = capsys.readouterr().out
    assert "PropagationPolicyPreemption" in shown
    assert "  --scheduler-estimator-service-namespace NAME\n" in shown


@pytest.fixture(scope="module")
def bash_script():
    return build().generate_completion(shell="bash")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("restow re", ["rebalance", "resume"]),
        ("restow sandbox ", ["disconnect", "down", "reconnect", "up"]),
        ("restow drain node-7 --parallel-", ["--parallel-nodes", "--parallel-volumes"]),
        ("restow status -o ", ["json", "table"]),
        ("restow estimator --log", ["--logging-format"]),
    ],
)
def test_bash_completes_commands_flags_and_choices(bash_script, line, offered):
    press_tab = f"""
        COMP_LINE='{line}' COMP_POINT={len(line)} COMP_CWORD={line.count(" ")}
        COMP_WORDS=({line} {"''" * line.endswith(" ")})
        $(complete -p restow | sed 's/.*-F \\([^ ]*\\).*/\\1/'); echo "${{COMPREPLY[@]}}"
    """
    shown = subprocess.check_output(["bash"], input=bash_script + press_tab, text=True)
    assert sorted(shown.split()) == offered


def test_the_zsh_script_calls_the_function_that_it_defines(capsys):
    assert main(["completion", "zsh"]) == 0
    script = capsys.readouterr().out
    assert "_cyclopts_restow() {" in script
    assert '_cyclopts_restow "$@"' in script


def test_no_help_imports_a_heavy_library():
    calls = "; ".join(f"main(['{command}', '--help'])" for command in COMMANDS)
    script = f"import sys; from restow.cli.main import main; {calls}; print('|', *sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).rpartition("|")
    heavy = {"numpy", "grpc", "aiohttp", "structlog", "asyncio", "yaml", "markdown_it"}
    assert heavy.intersection(imported[2].split()) == set()
