"""The table in docs/performance.md: `python -m tests.benchmarks.forecast_accuracy`."""

from tests.forecast.synthetic import accuracy

if __name__ == "__main__":
    for share in (0.05, 0.2, 0.5):
        for method, (typical, bad) in accuracy(range(1000, 1500), share).items():
            print(f"{share:4.0%} run  {method:26} median {typical:6.1%}  90th percentile {bad:6.1%}")
