// The theme searches in a Web Worker, which a browser does not start for a page that was opened from a folder.
// There, this runs the worker's script in a hidden frame. The theme knows by this file's name that it need not fetch
// such an adapter from another host.

class FrameWorker {
  constructor(address) {
    this.frame = document.createElement("iframe");
    this.frame.hidden = true;
    document.body.append(this.frame);
    const scope = this.frame.contentWindow;
    scope.postMessage = (data) => this.onmessage?.({ data });
    const script = scope.document.createElement("script");
    script.src = address;
    this.started = new Promise((resolve) => script.addEventListener("load", resolve));
    scope.document.head.append(script);
  }

  postMessage(data) {
    this.started.then(() => this.frame.contentWindow.onmessage({ data }));
  }

  terminate() {
    this.frame.remove();
  }
}

if (location.protocol === "file:") {
  window.Worker = FrameWorker;
}
