-- The strict site's submit filter. Like Princeton's, it chooses the partition by the time limit.

local ROUTED = { short = true, medium = true }
local SHORT_MINUTES = 60

local function refuse(message)
  slurm.log_user(message)
  return slurm.ERROR
end

local function check_partitions(job)
  for name in string.gmatch(job.partition or "", "[^,]+") do
    if ROUTED[name] then
      return refuse("Do not name the partition " .. name .. ": it is chosen by the time limit")
    end
  end
  return slurm.SUCCESS
end

function slurm_job_submit(job, partitions, uid)
  if job.partition then
    return check_partitions(job)
  end
  if job.time_limit == slurm.NO_VAL or job.time_limit <= SHORT_MINUTES then
    job.partition = "short"
  else
    job.partition = "medium"
  end
  return slurm.SUCCESS
end

function slurm_job_modify(change, job, partitions, uid)
  if uid == 0 then
    return slurm.SUCCESS
  end
  if change.min_mem_per_node or change.min_mem_per_cpu then
    return refuse("The memory of a job cannot be changed: submit it again")
  end
  return check_partitions(change)
end
