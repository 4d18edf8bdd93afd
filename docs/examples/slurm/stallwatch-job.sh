#!/bin/sh
# Records each job's GPUs for the stallwatch agent. Use it as both Prolog and Epilog.
# It always succeeds: a failing prolog would drain the node.
PATH=/usr/bin:/bin
folder=${STALLWATCH_SLURM_DIR:-/run/stallwatch-slurm}
[ -n "$SLURM_JOB_ID" ] || exit 0
umask 022

case $SLURM_SCRIPT_CONTEXT in
prolog_slurmd)
    mkdir -p "$folder" &&
        printf 'gpus=%s\nuser=%s\naccount=%s\nname=%s\n' \
            "$SLURM_JOB_GPUS" "$SLURM_JOB_USER" "$SLURM_JOB_ACCOUNT" "$SLURM_JOB_NAME" \
            >"$folder/.$SLURM_JOB_ID" &&
        mv -f "$folder/.$SLURM_JOB_ID" "$folder/$SLURM_JOB_ID"
    ;;
epilog_slurmd)
    rm -f "$folder/$SLURM_JOB_ID"
    ;;
esac
exit 0
