"""Runs of Snakemake, Nextflow and Cromwell, from their jobs and their own logs."""
