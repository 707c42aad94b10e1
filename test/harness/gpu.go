package harness

// WithGPUs installs a stand-in for nvidia-smi, with three cards of 16,000 MiB. The first is 80% busy with 4,096 MiB,
// the second 20% with 1,024, and the third 50% with 3,072. The file gpu-processes has a line "PID, MIB" for each
// process on a card. While the file gpu-hangs exists, no reading comes.
func (u *User) WithGPUs() *User {
	u.Write("bin/nvidia-smi", `#!/bin/sh
case $1 in
--query-gpu=uuid,*)
	for i in 0 1 2; do echo "GPU-$i$i, 00000000:0$i:00.0, Disabled, NVIDIA A100"; done ;;
--query-gpu=index,uuid,utilization.gpu,memory.used,memory.total)
	while test -e "$HOME/gpu-hangs"; do sleep 0.1; done
	printf '0, GPU-00, 80, 4096, 16000\n1, GPU-11, 20, 1024, 16000\n2, GPU-22, 50, 3072, 16000\n' ;;
--query-compute-apps=pid,used_memory)
	cat "$HOME/gpu-processes" ;;
*) exit 2 ;;
esac
`)
	return u.With("CUDA_VISIBLE_DEVICES=0,1,2")
}
