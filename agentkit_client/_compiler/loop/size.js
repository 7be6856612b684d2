const bytesOf = (data) => unescape(encodeURIComponent(JSON.stringify(data))).length;
