#!/busybox sh
# A guest's first process. The kernel's command line sets $own, $host and $shell_port.
/busybox mkdir -p /proc /sys /dev /tmp /run/aidc
/busybox --install -s /bin
mount -t proc none /proc
mount -t sysfs none /sys
mount -t devtmpfs none /dev
echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6
for module in /modules/*; do insmod "$module"; done

ip link set lo up
ip address add "$own" peer "$host" dev eth0
ip link set eth0 up

# The wrapper's daemon runs outside, in the lab's host. Each connection to the shell runs a command.
socat UNIX-LISTEN:/run/aidc/host.sock,fork "TCP:$host:$shell_port,nodelay" &
socat "TCP-LISTEN:$shell_port,bind=$own,fork,backlog=64" EXEC:/bin/sh,stderr &
wait
