"""What a run says when it ends."""

from pathlib import Path
from typing import Any

from a3c.files import duration, shell_word
from a3c.loggers import Progress
from a3c.runtime.launcher import MetricSums
from a3c.runtime.plan import Plan
from a3c.runtime.stats import RunStats, time_shares
from a3c.runtime.verdict import Verdict
from a3c.storage.run_folder import RunFolder

_REASONS = {
    "target": "Reached the target",
    "stopped": "Stopped on request",
    "interrupted": "Interrupted",
    "error": "Failed",
}


def advice(plan: Plan, spent: MetricSums) -> str | None:
    """The one setting that limits the speed, if one does."""
    run, shares, seconds = plan.run, time_shares(spent), spent.seconds.get("sampling", 0)
    if seconds < run.workers or not plan.traits.concurrent:
        return None
    cores = plan.cores
    busy_cores = spent.seconds["cpu"] / seconds * run.workers
    if spent.seconds["held_back"] > 0.25 * seconds:
        if plan.learners:
            return (
                "The learners are the limit, and the envs slowed down for them: lower updates_per_step or batch_size, "
                "add learners, or set free_running=True."
            )
        return "Workers waited for the logs to be written: put run_dir on a faster disk."
    # Idle cores alone prove nothing: other programs may have taken them.
    if spent.seconds["env"] > 0.75 * seconds and busy_cores < 0.5 * min(cores, run.workers):
        if plan.kind != "single":
            return "The envs mostly wait: raise workers to overlap more of them."
        if run.env_threads or run.envs_per_worker == 1:
            return "The envs mostly wait: with env_threads=True, raise envs_per_worker to overlap more of them."
        return "The envs mostly wait, one after another: env_threads=True overlaps their waits."
    if plan.evaluator < cores:
        return f"Only {plan.evaluator} of {cores} cores had a worker: raise workers."
    if shares["acting"] > 0.4 and plan.rows < 8:
        return "Acting on small batches took much of the time: raise envs_per_worker."
    return None


def verdict_data(verdict: Verdict) -> dict[str, Any]:
    """As summary.json holds it."""
    played: dict[str, Any] | None = None
    if report := verdict.evaluation:
        error = report.standard_error if len(report.returns) > 1 else None
        played = {
            "mean": report.mean,
            "standard_error": error,
            "episodes": len(report.returns),
            "capped": report.capped,
        }
        played |= {"wins": report.wins, "draws": report.draws, "losses": report.losses} if report.outcomes else {}
    return {"evaluation": played, "start_return": verdict.start_return, "diagnosis": list(verdict.diagnosis)}


def _verdict_lines(verdict: Verdict) -> list[str]:
    score = "not evaluated."
    if report := verdict.evaluation:
        count, cut = len(report.returns), f", {report.capped} cut short" if report.capped else ""
        error = f"+/- {report.standard_error:.2g} (standard error) over {count} fresh episodes"
        score = f"{report.mean:.4g} {error if count > 1 else 'in one fresh episode'}{cut}."
        score += f" {report._record}." if report.outcomes else ""
    if verdict.start_return is not None:
        score += f" The first training episodes averaged {verdict.start_return:.4g}."
    return [f"Score: {score}", *(f"Diagnosis: {sentence}" for sentence in verdict.diagnosis)]


def closing_lines(
    reason: str,
    progress: Progress,
    verdict: Verdict,
    plan: Plan,
    stats: RunStats,
    folder: RunFolder,
    checkpoint: Path | None,
) -> list[str]:
    spent, headline = stats.totals, _REASONS.get(reason, f"Reached the limit on {reason}")
    headline += f" after {progress.steps:,} steps and {progress.episodes:,} episodes, in {duration(progress.seconds)}."
    if progress.mean_return is not None:
        headline += f" Mean return of the last {len(progress.recent_returns)}: {progress.mean_return:.4g}."
    if progress.evaluation_return is not None and not verdict.evaluation:
        headline += f" Last evaluation: {progress.evaluation_return:.4g}, at step {stats.evaluation_step:,}."
    lines = [headline, *_verdict_lines(verdict)]
    if shares := time_shares(spent):
        lines.append("Time: " + ", ".join(f"{activity} {share:.0%}" for activity, share in shares.items()) + ".")
    if tip := advice(plan, spent):
        lines.append(f"Advice: {tip}")
    if progress.restarts:
        lines.append(f"Restarts: {progress.restarts}, described in {folder.path / 'faults.log'}")
    if (folder.path / "curve.png").exists():
        lines.append(f"Curve: {folder.path / 'curve.png'}")
    lines.append(f"Checkpoint: {checkpoint or 'none could be written'}")
    if reason == "interrupted":
        lines.append(f"Continue with: {_resuming(plan, folder)}")
    return lines


def _resuming(plan: Plan, folder: RunFolder) -> str:
    """A run folder holds no code, so the user's own must be given again."""
    creator, run = plan.source.creator, plan.run
    own = [
        name
        for name, code in (("encoder", run.network.encoder), ("module", run.network.module), ("worker", run.worker))
        if code
    ]
    own += ["opponent"] * (run.opponent not in (None, "random"))
    if own or not (plan.source.env_id or isinstance(creator, tuple)):
        names = own if plan.source.env_id else ["env", *own]
        return f"a3c.resume({str(folder.path)!r}, {', '.join(f'{name}=...' for name in names)})"
    env = f" --env {shell_word(Path(f'{creator[0]}:{creator[1]}'))}" if isinstance(creator, tuple) else ""
    if ":" in (env_id := plan.source.env_id or ""):  # a stored id imports only what is installed
        env = f" --env {env_id}"
    return f"a3c resume {shell_word(folder.path)}{env}"
