"""Experience: acting on a batch of envs, rollouts, and the replay."""
