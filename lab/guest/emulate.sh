#!/bin/sh
# The first process of a node with a kernel of its own. It boots a copy of this container's files under qemu,
# which takes over the container's addresses. Arguments: the IPv4 address, the IPv6 address, the gateway.
set -eu
work=/var/lib/containerd # This outlives a power cut, and is not on an overlay.
release=$(ls /usr/lib/modules)

make_disk() {
    systemctl --root=/ unmask systemd-modules-load.service
    # Emulation is slow, and the initramfs has already done the work of these.
    systemctl --root=/ mask systemd-udevd.service systemd-udev-trigger.service systemd-networkd.service \
        systemd-logind.service apparmor.service serial-getty@.service
    mkdir -p /etc/systemd/system.conf.d /etc/systemd/resolved.conf.d /run/root
    printf '[Manager]\nDefaultTimeoutStartSec=600\n' > /etc/systemd/system.conf.d/lab.conf
    printf '[Resolve]\nDNS=%s\n' "$1" > /etc/systemd/resolved.conf.d/lab.conf
    ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
    mount --bind / /run/root
    mount --bind /opt/salt /run/root/opt/salt
    mke2fs -q -t ext4 -d /run/root "$work/disk.new" 16G
    mv "$work/disk.new" "$work/disk"
}

make_initramfs() {
    mkdir -p /run/initramfs/dev /run/initramfs/root
    cd /run/initramfs
    cp /opt/static/usr/bin/busybox .
    printf '#!/busybox sh\nset -e\n' > init
    for module in $(modprobe --set-version "$release" --show-depends --all \
        virtio_pci virtio_blk virtio_net virtio_rng crc32c_generic ext4 | awk '$1 == "insmod" && !seen[$2]++ {print $2}'); do
        ./busybox xzcat "$module" > "$(basename "$module" .xz)"
        echo "/busybox insmod $(basename "$module" .xz)" >> init
    done
    cat >> init <<INIT
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 /dev/vda /root
/busybox ip link set eth0 up
/busybox ip address add $1/24 dev eth0
/busybox ip address add $2/64 dev eth0
/busybox ip route add default via $3
exec /busybox switch_root /root /sbin/init
INIT
    chmod +x init
    find . | ./busybox cpio -o -H newc > "$work/initramfs"
}

[ -e "$work/disk" ] || make_disk "$3"
make_initramfs "$@"

mac=$(cat /sys/class/net/eth0/address)
mkdir -p /dev/net
[ -e /dev/net/tun ] || mknod /dev/net/tun c 10 200
ip -batch - <<IP
address flush dev eth0
link set eth0 address 02:78:${mac#??:??:}
tuntap add tap0 mode tap
link add cable type bridge
link set eth0 master cable
link set tap0 master cable up
link set cable up
IP

exec qemu-system-x86_64 -nodefaults -no-user-config -display none -serial stdio \
    -machine q35,sata=off,smbus=off,usb=off -accel tcg,tb-size=1024 -cpu Nehalem -smp 2 -m 6144 \
    -kernel "/boot/vmlinuz-$release" -initrd "$work/initramfs" \
    -append "console=ttyS0 quiet mitigations=off cryptomgr.notests init_on_alloc=0 nowatchdog tsc=reliable no_timer_check norandmaps" \
    -drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" -device virtio-rng-pci \
    -netdev tap,id=cable,ifname=tap0,script=no,downscript=no -device "virtio-net-pci,netdev=cable,mac=$mac,romfile="
