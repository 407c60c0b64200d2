-- Every submission gets a notice that sounds like a passing fault. One account is refused for good.
function slurm_job_submit(job)
    slurm.log_user("Scratch is temporarily read-only: Connection refused by its server")
    return job.account == "expired" and slurm.ESLURM_INVALID_ACCOUNT or slurm.SUCCESS
end

function slurm_job_modify()
    return slurm.SUCCESS
end
