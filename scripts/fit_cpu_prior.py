"""Fit llmperf/shipped/files/cpu.json again, as is due when the analysis's counts change."""

from llmperf.calibration.prior import FILE, write_prior

if __name__ == "__main__":
    write_prior()
    print(f"Wrote {FILE}, of {FILE.stat().st_size} bytes")
